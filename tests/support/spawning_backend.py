"""An ONNX backend that runs the shell command in CHILD, in the way that WAY names, and then fails cleanly."""

import os
import subprocess


class Model:
    def run(self, inputs):
        command, way = os.environ["CHILD"], os.environ["WAY"]
        if way == "checked":
            subprocess.run(command, shell=True, check=True, capture_output=True)
        elif way == "piped":
            self.child = subprocess.Popen(command, shell=True, stdout=subprocess.PIPE)
            self.child.stdout.read()
        else:
            os.system(command)
            return inputs[:1]
        raise RuntimeError("the child gave no answer")


def prepare(model):
    return Model()
