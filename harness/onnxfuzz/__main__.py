from onnxfuzz.cli.main import main

main(prog_name="onnxfuzz")
