// PyTorch's SGD on typed arrays, in the shape that check_vectors.mjs runs.
export default class SGD {
  static supports = [
    ...["lr", "momentum", "dampening", "weight_decay", "nesterov", "maximize"],
    ...["missing", "configure", "resume"],
  ];

  constructor(params, options) {
    this.params = params;
    this.options = options;
    this.buffers = params.map(() => null);
  }

  step(grads) {
    const { lr, momentum, dampening, weight_decay, nesterov, maximize } = this.options;
    for (const [i, p] of this.params.entries()) {
      if (!grads[i]) continue;
      const isFirst = !this.buffers[i];
      const b = momentum ? (this.buffers[i] ??= new p.constructor(p.length)) : null;
      for (let j = 0; j < p.length; j++) {
        let g = maximize ? -grads[i][j] : grads[i][j];
        if (weight_decay) g += weight_decay * p[j];
        if (b) {
          b[j] = isFirst ? g : momentum * b[j] + (1 - dampening) * g;
          g = nesterov ? g + momentum * b[j] : b[j];
        }
        p[j] -= lr * g;
      }
    }
  }

  configure(changes) {
    Object.assign(this.options, changes);
  }

  save() {
    return structuredClone(this.buffers);
  }

  load(saved) {
    this.buffers = saved;
  }
}
