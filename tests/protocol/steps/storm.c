steplaw_param *first = params;
while (!first->grad.data) first++;
static float before;
if (p == first) {
    float sum = 0;
    for (steplaw_param *q = p; q < params + count; q++)
        for (size_t i = 0; q->grad.data && i < q->grad.size; i++)
            sum += q->grad.data[i] * q->grad.data[i];
    before = p->grad_sq_sum;
    for (size_t k = 0; k < count; k++) params[k].grad_sq_sum = before + sum;
}
const float k = o->k, w = o->w;
const float last = k / cbrtf(w + before), rate = k / cbrtf(w + (float)p->grad_sq_sum);
const float keep = 1 - (float)o->c * last * last;
for (size_t i = 0; i < size; i++) {
    float *d = &p->estimate[i];
    *d = p->started ? grad[i] + keep * (*d - p->previous.data[i]) : grad[i];
    value[i] -= rate * *d;
}
p->started = 1;
