def predict_chunk():
    pass
