const steplaw_cell lr = o->lr, momentum = o->momentum, decay = o->weight_decay;
const steplaw_cell weight = 1 - o->dampening;
steplaw_cell *buffer = p->momentum_buffer;
for (size_t i = 0; i < size; i++) {
    steplaw_cell g = o->maximize ? -grad[i] : grad[i];
    if (decay != 0) g += decay * value[i];
    if (momentum != 0) {
        buffer[i] = p->started ? momentum * buffer[i] + weight * g : g;
        g = o->nesterov ? g + momentum * buffer[i] : buffer[i];
    }
    value[i] -= lr * g;
}
if (momentum != 0) p->started = 1;
