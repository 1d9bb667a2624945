"""The lines of a `repro.py` that run a case on onnxruntime-web, through its public JavaScript API alone."""

import json
from collections.abc import Mapping
from typing import Any

from onnxfuzz.case.model import Case

IMPORTS = "import ctypes, json, os, subprocess"

_SOURCE = '''\
javascript = """
const ort = require("onnxruntime-web");
ort.env.wasm.numThreads = 1;
const options = %(options)s;
const given = JSON.parse(require("fs").readFileSync(0));
const bytes = (hex) => new Uint8Array(Buffer.from(hex, "hex"));
const arrayOf = (type) =>
  ({float16: Uint16Array, int4: Uint8Array, uint4: Uint8Array})[type] ??
  new ort.Tensor(type, []).data.constructor;
const tensor = ([type, x, dims]) =>
  new ort.Tensor(type, type == "string" ? x : new (arrayOf(type))(bytes(x).buffer), dims);
const plain = ({type, data, dims}) =>
  [type, type == "string" ? data : Buffer.from(data.buffer).toString("hex"), dims];
const refusal = (error) => {  // A clean error is passed on as text, and a trap is a crash.
  if (error instanceof WebAssembly.RuntimeError || /call stack/.test(error)) throw error;
  return String(error);
};
ort.InferenceSession.create(bytes(given.model), options).then(async (session) => {
  let answer;
  for (const run of given.runs) {
    const feeds = Object.fromEntries(Object.entries(run).map(([name, x]) => [name, tensor(x)]));
    answer = await session.run(feeds).then((y) => session.outputNames.map((name) => plain(y[name])), refusal);
  }
  return answer;
}, refusal).then(
  (answer) => console.log(JSON.stringify(answer)),
  (trap) => { console.error(trap); process.exitCode = 1; });
"""

def to_js(x):
    if x.dtype.kind in "OTU":
        return "string", x.ravel().tolist(), x.shape
%(pack)s    return x.dtype.name, x.tobytes().hex(), x.shape

def from_js(kind, data, shape):
    x = np.array(data, object) if kind == "string" else np.frombuffer(bytes.fromhex(data), kind)
    return x.reshape(shape)

# It needs `npm install onnxruntime-web` in the current folder, or else takes the copy in this cache.
user_cache = os.getenv("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
cache = os.getenv("ONNXFUZZ_CACHE") or user_cache + "/onnxfuzz"
runs = [{name: to_js(x) for name, x in run.items()} for run in %(runs)s]
done = subprocess.run(
    ["node", "-e", javascript],
    input=json.dumps({"model": model.hex(), "runs": runs}),
    stdout=subprocess.PIPE,
    text=True,
    env=os.environ | {"NODE_PATH": cache + "/npm/onnxruntime-web-%(release)s/node_modules"},
    preexec_fn=lambda: ctypes.CDLL(None).prctl(1, 9),  # PR_SET_PDEATHSIG: Node ends when this script does
)
if done.returncode:
    raise SystemExit(f"Node ended with status {done.returncode}")
if isinstance(answer := json.loads(done.stdout.splitlines()[-1]), str):
    raise RuntimeError(answer)
outputs = [from_js(*y) for y in answer]'''

_PACK = """\
    if x.dtype.name in ("int4", "uint4"):
        return x.dtype.name, numpy_helper.from_array(x).raw_data.hex(), x.shape
"""


def lines(case: Case, options: Mapping[str, Any], release: str) -> str:
    """Return the script's lines. `options` are the session's, and `release` is looked for in the cache."""
    runs = ["*earlier"] * bool(case.earlier)
    runs.append("feeds" if case.options.runs == 1 else f"*[feeds] * {case.options.runs}")
    packed = any(port.dtype.name.endswith("int4") for port in case.graph.inputs)
    return _SOURCE % {
        # The JSON stands inside a Python string, and a stored case may name any optimiser.
        "options": json.dumps(options).replace("\\", "\\\\").replace('""', '"\\"'),
        "runs": f"[{', '.join(runs)}]",
        "release": release,
        "pack": _PACK * packed,
    }
