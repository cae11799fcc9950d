class Robot:
    def __init__(self, cameras):
        self.cameras = cameras
