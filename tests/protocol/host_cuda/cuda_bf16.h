/* A stand-in for CUDA's bfloat16: it converts from float to nearest, ties to even. */
#include <cstdint>
#include <cstring>

struct __nv_bfloat16 {
    uint16_t bits;

    __nv_bfloat16(float value) {
        uint32_t wide;
        memcpy(&wide, &value, sizeof wide);
        bits = value != value ? 0x7fff : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
    }

    operator float() const {
        uint32_t wide = (uint32_t)bits << 16;
        float value;
        memcpy(&value, &wide, sizeof value);
        return value;
    }
};
