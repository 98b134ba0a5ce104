// Runs steplaw's vectors, in float32 or float64, on the class that a module exports:
//   node check_vectors.mjs sgd.json ./sgd.mjs
// The class refuses input by throwing a RangeError.
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const file = JSON.parse(readFileSync(process.argv[2], "utf8"));
const { default: Optimizer } = await import(pathToFileURL(process.argv[3]));
const Floats = { float32: Float32Array, float64: Float64Array }[file.dtype];
if (file.version !== 1 || !Floats) throw new Error("this reads version 1, in float32 or float64");

function float(hex) {
  const bytes = Buffer.from(hex, "hex");
  return bytes.length === 4 ? bytes.readFloatBE() : bytes.readDoubleBE();
}
const tensor = (cells) => cells && Floats.from(cells, float);
const decoded = (options) =>
  Object.fromEntries(
    Object.entries(options).map(([name, v]) => [name, typeof v === "string" ? float(v) : v]),
  );

function allows(expectation, x) {
  return expectation.split("|").some((choice) => {
    if (choice === "nan") return Number.isNaN(x);
    if (choice === "inf") return x === Infinity;
    if (choice === "-inf") return x === -Infinity;
    const [low, high = low] = choice.split("..").map(float);
    return low <= x && x <= high;
  });
}

function firstFailure(vector) {
  const params = vector.params.map(tensor);
  const options = decoded(vector.options);
  let optimizer = new Optimizer(params, { ...options });
  for (const [n, operation] of vector.operations.entries()) {
    if (operation.op === "configure") {
      Object.assign(options, decoded(operation.options));
      optimizer.configure(decoded(operation.options));
    } else if (operation.op === "resume") {
      const saved = optimizer.save();
      optimizer = new Optimizer(params, { ...options });
      optimizer.load(saved);
    } else {
      optimizer.step(operation.grads.map(tensor));
      for (const [i, cells] of operation.expect.entries()) {
        const cell = cells.findIndex((expectation, j) => !allows(expectation, params[i][j]));
        if (cell < 0) continue;
        const expected = cells[cell].replace(/[0-9a-f]{8,}/g, float);
        return `operation ${n}, parameter ${i}, cell ${cell}: expected ${expected}, got ${params[i][cell]}`;
      }
    }
  }
}

function verdict(vector) {
  try {
    return firstFailure(vector);
  } catch (error) {
    return vector.may_refuse && error instanceof RangeError ? undefined : String(error);
  }
}

const vectors = file.vectors.filter((v) => v.needs.every((n) => Optimizer.supports.includes(n)));
const failures = new Map(vectors.map((v) => [v, verdict(v)]).filter(([, failure]) => failure));
for (const [vector, failure] of [...failures].slice(0, 3)) console.log(`FAIL ${vector.id}: ${failure}`);

// A fault is ruled out by any vector that passes and would have caught it.
const suspects = Object.keys(file.faults)
  .map((id) => [id, vectors.filter((v) => v.flags.includes(id))])
  .filter(([, catching]) => catching.length && catching.every((v) => failures.has(v)))
  .sort(([, a], [, b]) => b.length - a.length);
for (const [id] of suspects.slice(0, 3)) {
  console.log(`suspect: ${file.faults[id].note} (${file.faults[id].clause})`);
}

const skipped = file.vectors.length - vectors.length;
console.log(`${vectors.length - failures.size} pass, ${failures.size} fail, ${skipped} skipped`);
process.exitCode = failures.size || !vectors.length ? 1 : 0;
