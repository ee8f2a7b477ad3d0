// The sampled tensors of torch's CUDA allocator, and which of them were alive at each device's peak.
//
// torch reports under the lock of the device's allocator, so what is kept for one device needs no lock of ours.
#include "cuda.h"

// The finest interval between samples, and how many a device may have at it.
#define FINEST_INTERVAL (64 << 10)
#define SAMPLES_PER_DEVICE 2048
// A kernel that fills this much takes far longer than a sample does.
#define COARSEST_INTERVAL (256 << 20)
// Samples may take one part in so many of the time, and this much at once, which covers a model and its first steps.
#define TIME_SHARE 200
#define ALLOWANCE (50 * MILLISECOND)
#define ADJUST_EVERY (50 * MILLISECOND)
// A sample that took longer was preempted.
#define LONGEST_SAMPLE 20000
// A peak must pass the last by this part of it. Otherwise a leak of small tensors would have every one sampled.
#define PEAK_STEP 1024

static struct device {
    uint64_t countdown;
    int64_t peak, lowest;
    uint16_t freed_of_peak; // a list of tensors
    bool has_lowest, has_failed;
} devices[WM_GPUS];

static uint64_t interval = FINEST_INTERVAL, adjusted_at;
static int64_t credit = ALLOWANCE;
static uint16_t free_list;
static uint32_t backward_stack, first_backward_stack;

void tensors_after_fork(void) {
    memset(devices, 0, sizeof devices);
    free_list = backward_stack = first_backward_stack = 0;
}

int64_t take_lowest_allocated(int ordinal, int64_t present) {
    struct device *device = &devices[ordinal];
    bool has_lowest = __atomic_exchange_n(&device->has_lowest, false, __ATOMIC_RELAXED);
    return has_lowest && device->lowest < present ? device->lowest : present;
}

static void pay_and_leave(uint64_t began) {
    uint64_t now = now_nanoseconds();
    credit -= now - began < LONGEST_SAMPLE ? now - began : LONGEST_SAMPLE;
    if (now - adjusted_at >= ADJUST_EVERY) {
        credit += (now - adjusted_at) / TIME_SHARE;
        adjusted_at = now;
        if (credit > (int64_t)ALLOWANCE) credit = ALLOWANCE;
        if (credit < 0 && interval < COARSEST_INTERVAL) interval *= 2;
        if (credit > (int64_t)ALLOWANCE / 2 && interval > FINEST_INTERVAL) interval /= 2;
    }
    table->header.tensor_changes++;
    leave();
}

// The first backward pass starts autograd's threads, one for each device.
static bool is_in_backward(void) { return first_backward_stack && table->nodes[self.origin].parent == first_backward_stack; }

void note_backward(void) {
    uint64_t began = now_nanoseconds();
    if (!LOAD(table) || !table->header.tensors || !enter(IF_OPEN)) return;
    if (!is_in_backward()) backward_stack = current_stack(0);
    if (!first_backward_stack) first_backward_stack = backward_stack;
    pay_and_leave(began);
}

static uint32_t allocating_stack(void) {
    uint32_t stack = is_in_backward() ? python_stack(backward_stack) : current_stack(0);
    return stack ? stack : table->nodes[self.origin].parent;
}

static uint16_t *head_of(uintptr_t address) { return &lookup->tensor_heads[mix(address, 0) % COUNT(lookup->tensor_heads)]; }

static void release(uint16_t slot) {
    table->tensors[slot].state = 0;
    table->tensors[slot].next = free_list;
    free_list = slot;
}

static void add(struct wm_tensor tensor) {
    uint16_t slot = free_list, *head = head_of(tensor.address);
    if (slot) free_list = table->tensors[slot].next;
    else if (table->header.tensors + 1 < WM_TENSORS) slot = (uint16_t)++table->header.tensors;
    else return;
    tensor.serial = ++table->header.tensor_serial;
    tensor.next = *head;
    table->tensors[slot] = tensor;
    PUBLISH(*head, slot);
}

// The tensors of a peak are those up to its serial. They stay listed when they are freed, until the next peak.
static void set_peak(struct report report, uint32_t stack, int64_t refused) {
    struct device *device = &devices[report.ordinal];
    for (uint16_t slot; (slot = device->freed_of_peak); release(slot)) device->freed_of_peak = table->tensors[slot].next;
    device->peak = report.allocated;
    table->gpu_peaks[report.ordinal] = (struct wm_gpu_peak){report.allocated, report.reserved, refused, table->header.tensor_serial, stack};
}

void note_allocated(struct report report) {
    struct device *device = &devices[report.ordinal];
    uint64_t least = (uint64_t)report.allocated / SAMPLES_PER_DEVICE, wanted = LOAD_RELAXED(interval);
    uint64_t weight = weigh_at(&device->countdown, (uint64_t)report.size, wanted > least ? wanted : least);
    bool is_peak = report.allocated > device->peak + device->peak / PEAK_STEP && !device->has_failed;
    if (!weight && !is_peak) return;
    uint64_t began = now_nanoseconds();
    if (!enter(IF_OPEN)) return;
    uint32_t stack = allocating_stack();
    if (weight)
        add((struct wm_tensor){report.address, (uint64_t)report.size, weight, stack, .ordinal = (uint8_t)report.ordinal,
                               .state = WM_LIVE | (is_in_backward() ? WM_MADE_IN_BACKWARD : 0)});
    if (is_peak) set_peak(report, stack, 0);
    pay_and_leave(began);
}

void note_freed(struct report report) {
    struct device *device = &devices[report.ordinal];
    if (!device->has_lowest || report.allocated < device->lowest) device->lowest = report.allocated;
    device->has_lowest = true;
    if (!LOAD(table) || !LOAD(*head_of(report.address))) return;
    uint64_t began = now_nanoseconds();
    if (!enter(IF_OPEN)) return;
    uint16_t *link = head_of(report.address), slot;
    while ((slot = *link) && table->tensors[slot].address != report.address) link = &table->tensors[slot].next;
    struct wm_tensor *tensor = &table->tensors[slot];
    if (slot) *link = tensor->next;
    // Serials wrap around.
    if (slot && (int32_t)(table->gpu_peaks[report.ordinal].serial - tensor->serial) >= 0) {
        tensor->state ^= WM_LIVE | WM_FREED_SINCE_PEAK | (is_in_backward() ? WM_FREED_IN_BACKWARD : 0);
        tensor->next = device->freed_of_peak;
        device->freed_of_peak = slot;
    } else if (slot) {
        release(slot);
    }
    pay_and_leave(began);
}

// From now on the moment that matters is the last at which the device ran out.
void note_refused(struct report report) {
    uint64_t began = now_nanoseconds();
    if (!enter(IF_OPEN)) return;
    devices[report.ordinal].has_failed = true;
    set_peak(report, allocating_stack(), report.size);
    pay_and_leave(began);
}
