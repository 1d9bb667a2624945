"""How onnxruntime trades accuracy for speed. `declared` lists the trades, and the rest bound what each loses."""
