// TensorFlow.js's optimizers behind the line protocol (docs/protocol.md): node program.cjs RULE
const readline = require("node:readline");
const tf = require("@tensorflow/tfjs-core");
require("@tensorflow/tfjs-backend-cpu");

const RULES = {
  sgd: ["lr momentum nesterov", (o) => tf.train.momentum(o.lr, o.momentum, !!o.nesterov)],
  adam: ["lr beta1 beta2 eps", (o) => tf.train.adam(o.lr, o.beta1, o.beta2, o.eps)],
  rmsprop: [
    "lr alpha momentum eps centered",
    (o) => tf.train.rmsprop(o.lr, o.alpha, o.momentum, o.eps, !!o.centered),
  ],
};
const [offered, build] = RULES[process.argv[2]];

class Unsupported extends Error {}

const hex = (word) => word.toString(16).padStart(8, "0");

// One case. Buffers hold bit patterns, so that guard cells are shown as they were sent.
class Run {
  options = {};
  buffers = [];
  params = [];
  grads = [];

  option(name, bits) {
    this.options[name] = Buffer.from(bits, "hex").readDoubleBE();
  }

  buffer(number, size, bits) {
    this.buffers[number] = new Uint32Array(Number(size)).fill(parseInt(bits, 16));
  }

  cells(number, first, _count, ...words) {
    words.forEach((bits, i) => (this.buffers[number][Number(first) + i] = parseInt(bits, 16)));
  }

  param(index, ...view) {
    this.params[index] = this.#view(...view);
  }

  grad(index, ...view) {
    this.grads[index] = this.#view(...view);
  }

  start() {
    this.optimizer = build(this.options);
    this.variables = this.params.map((each) => tf.variable(this.#tensor(each)));
    console.log("ok");
  }

  // The gradients go by name, without those that are missing, as `minimize` passes them.
  step(count) {
    tf.tidy(() => {
      const named = {};
      this.params.forEach((each, i) => this.variables[i].assign(this.#tensor(each)));
      this.grads.forEach((each, i) => (named[this.variables[i].name] = this.#tensor(each)));
      for (let n = 0; n < count; n++) this.optimizer.applyGradients(named);
    });
    this.grads = [];
    this.params.forEach(({ number, offset }, i) => {
      const words = new Uint32Array(Float32Array.from(this.variables[i].dataSync()).buffer);
      this.buffers[number].set(words, offset);
      for (let at = 0; at < words.length; at += 64) {
        const some = Array.from(words.subarray(at, at + 64), hex);
        console.log(`cells ${number} ${offset + at} ${some.length} ${some.join(" ")}`);
      }
    });
    console.log("ok");
  }

  #view(layout, number, offset, rank, ...sides) {
    if (layout !== "contiguous") throw new Unsupported("TensorFlow.js has no strided tensors");
    return { number, offset: Number(offset), shape: sides.slice(0, rank).map(Number) };
  }

  #tensor({ number, offset, shape }) {
    const words = this.buffers[number].slice(offset, offset + tf.util.sizeFromShape(shape));
    return tf.tensor(new Float32Array(words.buffer), shape);
  }
}

let run = null;
console.log(`steplaw-program 1\nformats float32\noptions ${offered}\nready`);
readline.createInterface({ input: process.stdin }).on("line", (line) => {
  const [verb, ...words] = line.split(" ");
  try {
    if (verb === "case") {
      tf.disposeVariables();
      run = new Run();
      console.log(`begin ${words[0]}`);
    } else if (verb === "end") {
      console.log("ended");
    } else if (run && verb !== "#") {
      run[verb](...words);
    }
  } catch (error) {
    run = null;
    console.log(`${error instanceof Unsupported ? "unsupported" : "crashed"} ${error.message}`);
  }
});
