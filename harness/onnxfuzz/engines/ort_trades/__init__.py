"""How onnxruntime trades accuracy for speed. `declared` lists the trades; the rest bound their losses."""
