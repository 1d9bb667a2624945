// Serves onnxruntime-web over the fast protocol of docs/exec.md. Node finds the package through NODE_PATH.
"use strict";
const fs = require("fs");

// Standard output carries the protocol, so whatever the runtime prints goes to standard error, at once.
console.log = console.warn = console.error = (...words) => fs.writeSync(2, `${words.join(" ")}\n`);
const ort = require(`${process.env.NODE_PATH}/onnxruntime-web`);
ort.env.wasm.numThreads = 1;
ort.env.logLevel = "fatal";

// By TensorProto's number, each type that the JavaScript API can pass.
const STRING = 8;
const TYPES = new Map([
  [1, ["float32", Float32Array]], [2, ["uint8", Uint8Array]], [3, ["int8", Int8Array]],
  [4, ["uint16", Uint16Array]], [5, ["int16", Int16Array]], [6, ["int32", Int32Array]],
  [7, ["int64", BigInt64Array]], [STRING, ["string"]], [9, ["bool", Uint8Array]],
  [10, ["float16", Uint16Array]], [11, ["float64", Float64Array]], [12, ["uint32", Uint32Array]],
  [13, ["uint64", BigUint64Array]], [21, ["uint4", Uint8Array]], [22, ["int4", Uint8Array]],
]);
const NUMBERS = new Map([...TYPES].map(([number, [name]]) => [name, number]));

// The names of onnxruntime's status codes. With them an error reads as it does in the Python API.
const STATUSES = [
  "OK", "FAIL", "INVALID_ARGUMENT", "NO_SUCHFILE", "NO_MODEL", "ENGINE_ERROR", "RUNTIME_EXCEPTION",
  "INVALID_PROTOBUF", "MODEL_LOADED", "NOT_IMPLEMENTED", "INVALID_GRAPH", "EP_FAIL",
];

// The signal that native code gets for what makes WebAssembly trap. Any other trap or abort is SIGABRT.
const SIGNALS = [
  [/(divide|remainder) by zero|divide result unrepresentable/, "SIGFPE"],
  [/out of bounds|unaligned|null function|signature mismatch|call stack size/, "SIGSEGV"],
];

class Unsupported extends Error {}

let pending = Buffer.alloc(0);
const chunk = Buffer.alloc(1 << 16);

function receive(into, at) {
  const count = fs.readSync(0, into, at, into.length - at, null);
  if (!count) process.exit(0);
  return count;
}

function readWords() {
  let end;
  while ((end = pending.indexOf("\n")) < 0) pending = Buffer.concat([pending, chunk.subarray(0, receive(chunk, 0))]);
  const words = pending.toString("latin1", 0, end).split(" ");
  pending = pending.subarray(end + 1);
  return words;
}

function readBytes(size) {
  const bytes = Buffer.alloc(size); // It has an ArrayBuffer of its own, which a typed array can view whole.
  let filled = pending.copy(bytes);
  pending = pending.subarray(filled);
  while (filled < size) filled += receive(bytes, filled);
  return bytes;
}

function send(...parts) {
  const bytes = Buffer.concat(parts.map((part) => (typeof part === "string" ? Buffer.from(part) : part)));
  for (let sent = 0; sent < bytes.length; ) sent += fs.writeSync(1, bytes, sent);
}

function readTensor() {
  const [type, size, , ...dims] = readWords().map(Number);
  return { type, dims, bytes: readBytes(size) };
}

function toTensor({ type, dims, bytes }) {
  if (!TYPES.has(type)) throw new Unsupported(`its JavaScript API cannot pass tensors of data type ${type}`);
  const [name, Typed] = TYPES.get(type);
  if (type !== STRING) return new ort.Tensor(name, new Typed(bytes.buffer), dims);
  const strings = [];
  for (let at = 0; at < bytes.length; at += 4 + bytes.readUInt32LE(at)) {
    strings.push(bytes.toString("utf8", at + 4, at + 4 + bytes.readUInt32LE(at)));
  }
  return new ort.Tensor(name, strings, dims);
}

function withLength(text) {
  const bytes = Buffer.from(`    ${text}`);
  bytes.writeUInt32LE(bytes.length - 4);
  return bytes;
}

function fromTensor({ type, dims, data }) {
  const bytes =
    type === "string" ? Buffer.concat(data.map(withLength)) : Buffer.from(data.buffer, data.byteOffset, data.byteLength);
  return [`${[NUMBERS.get(type), bytes.length, dims.length, ...dims].join(" ")}\n`, bytes];
}

let session = null;

async function free() {
  const last = session;
  session = null;
  await last?.release();
  return [];
}

async function load(size, words) {
  const model = readBytes(size);
  const given = new URLSearchParams(words.join("&")).get("options") ?? "{}";
  const options = { logSeverityLevel: 4, ...JSON.parse(given) };
  await free();
  try {
    session = await ort.InferenceSession.create(model, options);
  } catch (error) {
    const newest = /max supported IR version: (\d+)/.exec(error.message);
    if (!newest) throw error;
    // Of two values of a field the last one counts, and field 1 is the IR version.
    session = await ort.InferenceSession.create(Buffer.concat([model, Buffer.from([8, newest[1]])]), options);
  }
  return [];
}

async function run(count) {
  const tensors = Array.from({ length: count }, readTensor).map(toTensor);
  const feeds = Object.fromEntries(session.inputNames.map((name, position) => [name, tensors[position]]));
  const results = await session.run(feeds, { logSeverityLevel: 4 });
  return session.outputNames.map((name) => results[name]);
}

// After a trap the runtime's memory cannot be trusted, so the process ends, and the next case gets a new one.
function dieIfTrapped(error) {
  const text = String(error);
  if (!(error instanceof WebAssembly.RuntimeError || /^RangeError: Maximum call stack/.test(text))) return;
  console.error(`WebAssembly trap: ${error.message}`);
  process.kill(process.pid, SIGNALS.find(([pattern]) => pattern.test(text))?.[1] ?? "SIGABRT");
  process.abort();
}

function describe(error, verb) {
  const status = /ERROR_CODE: (\d+), ERROR_MESSAGE: (.*)/s.exec(error.message);
  // An exception during a run keeps the status NOT_IMPLEMENTED only in this build, where it would excuse a bug.
  if (status?.[1] === "9" && verb === "run" && !status[2].startsWith("Non-zero status")) status[1] = "6";
  const text = status ? `[ONNXRuntimeError] : ${status[1]} : ${STATUSES[status[1]]} : ${status[2]}` : String(error);
  return text.replace(/[\r\n]+/g, " ");
}

async function serve() {
  send(`onnxfuzz 1 ${ort.env.versions.web}\n`);
  for (;;) {
    const [verb, number, ...words] = readWords();
    try {
      const outputs = await { load, run, free }[verb](Number(number), words);
      send(`ok ${outputs.length}\n`, ...outputs.flatMap(fromTensor));
    } catch (error) {
      dieIfTrapped(error);
      send(error instanceof Unsupported ? `unsupported ${error.message}\n` : `error ${describe(error, verb)}\n`);
    }
  }
}

serve();
