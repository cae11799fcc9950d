class ThreadSafeRobot:
    def send_action(self, action):
        pass
