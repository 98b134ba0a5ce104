float residual = value[0] * row[0];
for (size_t i = 1; i < size; i++) residual += value[i] * row[i];
residual -= targets->data[p->cursor];
const float lr = o->lr, momentum = o->momentum, eps = o->eps;
const size_t *held;
for (size_t owner = 0, length; (held = steplaw_list("placement", owner, &length)); owner++) {
    for (const size_t *i = held; i < held + length; i++) {
        float g = residual * row[*i], *a = &p->accumulator[*i];
        *a = o->adagrad ? *a + g * g : momentum * *a + lr * g;
        value[*i] -= o->adagrad ? lr * g / (sqrtf(*a) + eps) : *a;
    }
}
p->update += 1;
p->epoch = p->update / targets->size;
p->cursor = p->update % targets->size;
(void)count;
