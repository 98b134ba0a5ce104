p->step += 1;
const float beta1 = o->beta1, beta2 = o->beta2, rest1 = 1 - o->beta1, rest2 = 1 - o->beta2;
const float rate = o->lr / (1 - pow(o->beta1, p->step)), root = sqrt(1 - pow(o->beta2, p->step));
for (size_t i = 0; i < size; i++) {
    float g = o->maximize ? -grad[i] : grad[i];
    if (o->weight_decay != 0) g += (float)o->weight_decay * value[i];
    float m = p->exp_avg[i] = beta1 * p->exp_avg[i] + rest1 * g;
    float v = p->exp_avg_sq[i] = beta2 * p->exp_avg_sq[i] + rest2 * g * g;
    float *most = &p->max_exp_avg_sq[i];
    if (o->amsgrad) v = *most = v > *most || isnan(v) ? v : *most;
    value[i] -= rate * m / (sqrtf(v) / root + (float)o->eps);
}
