// The simulated devices, as all processes of one run share them. Each process keeps what it holds in a file of
// $CUDASIM_STATE that is named by its PID.
#pragma once

#define _GNU_SOURCE
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define DEVICES 2
#define MIB (1ULL << 20)
#define DEVICE_NAME "Simulated A100"

struct tenant {
    int pid;
    uint64_t bytes;
};

#pragma GCC visibility push(hidden)
uint64_t device_total(void);
uint64_t device_used(int device);
unsigned list_tenants(int device, struct tenant *tenants, unsigned room); // returns how many it has written
bool charge(int device, int64_t bytes); // false if they do not fit; negative bytes are given back
#pragma GCC visibility pop
