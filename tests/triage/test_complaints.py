"""What is kept of a runtime's error message to tell causes apart."""

from onnxfuzz.triage.wording import complaint


def test_the_path_of_a_model_is_no_part_of_its_error():
    start, end = "[ONNXRuntimeError] : 10 : INVALID_GRAPH : ", "This is an invalid model."
    from_a_file = complaint(f"{start}Load model from /data/my project/model.onnx failed:{end}")
    assert from_a_file == complaint(start + end)
    assert from_a_file.endswith("This is an invalid model")
