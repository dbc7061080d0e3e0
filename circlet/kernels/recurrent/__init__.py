"""Recurrent layers: LSTM, RNN, GRU and SVDF."""
