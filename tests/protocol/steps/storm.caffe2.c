if (p->rows && !p->row_count) continue;
float sum = 0;
for (size_t i = 0; i < p->grad.size; i++) sum += grad[i] * grad[i];
sum += p->started ? (float)p->grad_sq_sum : (float)o->grad_sq_init;
p->grad_sq_sum = sum;
p->started = 1;
const float rate = o->lr / cbrt((float)o->beta + sum), alpha = (float)o->momentum * rate * rate;
const size_t width = p->rows ? size / p->value.shape[0] : 0;
for (size_t j = 0; j < p->grad.size; j++) {
    size_t i = p->rows ? p->rows[j / width] * width + j % width : j;
    p->moment[i] = grad[j] + (1.0 - alpha) * (p->moment[i] - grad[j]);
    value[i] += rate * p->moment[i];
}
