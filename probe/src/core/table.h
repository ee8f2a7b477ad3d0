// The table: the one piece of memory that a process of the job shares with whymem.
// The probe writes it; whymem writes only `struct wm_control`. internal/capture/probeipc/layout.go mirrors this file,
// and a test compares the two.
#pragma once

#include <stdint.h>

#define WM_MAGIC 0x33656c6261746d77ULL // "wmtable3"
#define WM_CENSUS_NAME "whymem-census" // of the process in which a census runs

// What a sample weighs while whymem allows sparse ones. A loop that frees what it takes then has an eighth as many.
#define WM_SPARSE_WEIGHT (2 << 20)

// Capacities. The table is sparse, so a process pays only for the entries that it has used.
#define WM_BLOCKS 131072
#define WM_NODES 65536
#define WM_TEXT (1 << 20)
#define WM_FREED 8192
#define WM_EVENTS 1024
#define WM_CODE_RANGES 1024
#define WM_LINKS 16384
#define WM_LABELS 65536
#define WM_CENSUS_TEXT (1 << 18)
#define WM_GPUS 64
#define WM_TENSORS 16384
#define WM_STACK_COPIES 16
#define WM_STACK_WORDS 4096
#define WM_VARIABLES 256
#define WM_WATCHED 32
#define WM_RISES 12

enum wm_block_kind {
    WM_UNUSED,
    WM_MALLOC, // a sampled block of the C heap
    WM_SMALL,  // a sampled Python object that pymalloc would have served
    WM_MAPPED, // an anonymous private mapping
    WM_ARENA,  // an arena of pymalloc
    WM_FILE,   // a mapping of a file, or of shared memory
    WM_THREAD, // a running thread; its address is its pthread_t, which lies in its stack
    WM_LIBRARY, // a loaded library; its address lies in its first mapping
};

struct wm_block {
    uint64_t address;
    uint64_t size;
    uint64_t weight; // the bytes that this sample stands for
    uint32_t stack;
    uint32_t thread; // the stack that started the thread which made it
    uint32_t tid;
    uint32_t serial;
    uint16_t kind;
    uint16_t object_size; // what pymalloc would have taken for a small object
    uint32_t next;
};

// Stacks form a tree, and a stack is known by its innermost node. Node 0 is the empty stack. A node is a Python
// frame, a native caller (`address`), or a phase (`function` alone).
struct wm_node {
    uint64_t address;
    uint32_t parent;
    uint32_t file; // offsets into `text`
    uint32_t function;
    uint32_t line;
    uint32_t next;
    uint32_t epoch;  // `at_peak` holds only while this equals the header's; otherwise `live` has not moved since
    int64_t live;    // the weight of this stack's blocks
    int64_t at_peak; // the same, at the process's last peak
};

// Where a sampled block was, after it was freed.
struct wm_freed {
    uint64_t address;
    uint64_t size;
    uint64_t weight;
    uint32_t stack;
    uint32_t lifetime; // the blocks that were added while it lived
};

// The top of the native stack that allocated a block, which whymem unwinds. It counts while that block is live.
struct wm_stack_copy {
    uint32_t slot, serial; // the block's; the serial is written last
    uint32_t round;
    uint32_t words;
    uint64_t pc, sp, fp;
};

// A call of a C function, after which an object had more references than before.
struct wm_rise {
    uint32_t call; // a stack that ends in the function
    uint32_t name;
    uint32_t before, after;
};

// An object whose reference count is watched. It counts while its block is live.
struct wm_watched {
    uint32_t slot, serial;
    uint32_t first_count, highest_count;
    uint32_t rises; // more than WM_RISES if some are missing
    uint32_t unused;
    struct wm_rise rise[WM_RISES];
};

enum wm_event_kind { WM_FORKED = 1, WM_SPAWNED, WM_TMPFS_FILE, WM_CONTEXT, WM_CUDA_FAILURE, WM_REFUSED };

struct wm_event {
    uint32_t kind;
    uint32_t stack;
    uint64_t id;     // the child's pid, the file's inode, or the context's ordinal
    uint64_t amount; // the anonymous pages that a forked child inherits, the file's device, or the bytes refused
    char path[232];
};

struct wm_code_range {
    uint64_t start;
    uint64_t end;
    uint64_t is_runtime; // libc or libstdc++, which allocate on behalf of their callers
};

enum wm_reach { WM_UNREACHED, WM_ROOTED, WM_EXTERNAL, WM_GARBAGE };
enum wm_link_kind { WM_OBJECT, WM_MODULE, WM_FRAME, WM_INTERPRETER, WM_NAMESPACE, WM_VIEW, WM_C_STACK, WM_INTERNED };

// One step of a holder's path. Objects that are held in the same way share their links.
struct wm_link {
    uint64_t length; // of a container or an array
    uint64_t type_address, type_size; // an object's type, and the size of its fixed part
    uint32_t parent;
    uint32_t edge;  // the attribute or variable of the parent that leads here
    uint32_t type;  // offsets into `census_text`
    uint32_t label; // a module's, function's or class's own name
    uint32_t kind;
    uint32_t count;  // the objects that share this link
    uint32_t thread; // of a frame: the stack that started its thread
    uint32_t closer; // of the first object of a cycle: the link that leads back to it
    uint32_t closing_edge;
    uint32_t module; // of an instance's class
    uint32_t is_full; // of a deque that has reached its maxlen
    uint32_t next;
};

struct wm_label {
    uint32_t slot;
    uint32_t serial;
    uint32_t link;
    uint16_t reach;
    uint16_t hops; // native structures between the Python object and the block
    uint64_t bytes; // the part of a pool, or of what was there earlier, that this path leads to; 0 in a block's own label
    // In a census of variables: the one that was searched, from 1, or 0 for libraries' locals; and a pool's buffer.
    // The reach is then WM_EXTERNAL if something besides the variable holds the object.
    uint64_t variable, buffer;
    uint32_t stack, device; // of a tensor, which has its weight in `bytes`. Devices count from 1 here
};

// The names are offsets into `census_text`. A global has a module, and a local a function and its running line.
struct wm_variable {
    uint32_t name, file, module, function, line;
    uint32_t has_finalizer; // it leads to an object that does something when it is freed
};

enum wm_census_scope { WM_WHOLE_HEAP, WM_USER_VARIABLES, WM_ALL_LOCALS, WM_EARLIER };

enum wm_census_status {
    WM_COMPLETE,
    WM_PYTHON_ONLY,
    WM_OUT_OF_TIME,
    WM_OUT_OF_MEMORY,
    WM_CRASHED,
    WM_STUCK,
    WM_NOT_STARTED, // the system refused a process for it
};

struct wm_census {
    uint32_t request; // the last request that was started
    uint32_t resumed; // the last after which the job has resumed
    uint32_t served;  // the last whose results are final; a snapshot that is killed never gets here
    uint32_t in_pause; // the scratch memory is in the job's RSS
    uint32_t is_snapshot;
    uint32_t pid;
    uint32_t status;
    uint32_t links; // these four count the entries used
    uint32_t labels;
    uint32_t variables;
    uint32_t text;
    uint32_t unused;
    uint64_t objects;
    uint64_t began_nanoseconds; // on the monotonic clock
    uint64_t pause_nanoseconds;
    uint64_t work_nanoseconds;
    uint64_t scratch_bytes;
    uint64_t fault_address; // if it crashed where nothing is mapped
    int64_t arrow_bytes; // live in Arrow's pool; -1 without pyarrow
    char culprit[64];    // the type whose tp_traverse was running when it ended
};

// What torch's allocator counts; -1 where it does not.
struct wm_gpu_device {
    int64_t allocated;
    int64_t reserved;
    int64_t peak_allocated;
    int64_t fragments;
    int64_t allocations;
    int64_t failures;
    int64_t lowest_allocated; // since the last query
};

enum wm_tensor_state { WM_LIVE = 1, WM_FREED_SINCE_PEAK = 2, WM_MADE_IN_BACKWARD = 4, WM_FREED_IN_BACKWARD = 8 };

// A sampled block of torch's CUDA allocator.
struct wm_tensor {
    uint64_t address, size, weight;
    uint32_t stack, serial;
    uint16_t next;
    uint8_t ordinal, state;
    uint32_t unused;
};

// When a device's tensors took the most, or when it last ran out. Its tensors then were those up to `serial`.
struct wm_gpu_peak {
    int64_t allocated, reserved;
    int64_t refused; // the request that failed, or 0
    uint32_t serial, stack;
};

struct wm_gpu {
    uint64_t counted; // a bit for each of `devices` that holds figures
    int64_t pinned;
    struct wm_gpu_device devices[WM_GPUS];
    // As they were at the first context: "=" and the value, or "-" if unset.
    char visible_devices[2048];
    char device_order[32];
};

struct wm_control {
    uint32_t peak_request; // a change starts a new peak from the present level
    uint32_t census_request;
    uint32_t gpu_request; // a change asks for a CUDA query
    uint32_t max_sparse_samples; // 0 while every sample must be taken
    uint64_t max_pause_nanoseconds;
    uint64_t max_work_nanoseconds;
    uint64_t max_scratch_bytes;
    uint64_t allows_snapshot;
    uint64_t census_scope;
    uint64_t pin_budget; // nanoseconds that the probe may have spent, in all, on looking for blocks that pin the heap
    uint64_t copy_round; // stacks are copied while this is not 0, and a change frees the copies made so far
    uint64_t watches_objects; // until this nanosecond of the monotonic clock, new objects of one type are watched
    uint64_t watched_type, watched_size;
    uint64_t code_ranges;
    struct wm_code_range code[WM_CODE_RANGES];
};

enum wm_flags {
    WM_HAS_PYTHON = 1,
    WM_HAS_STACKS = 2,
    WM_HAS_CENSUS = 4,
    WM_STACKS_FULL = 8,
    WM_BLOCKS_FULL = 16,
    WM_ADOPTS_ORPHANS = 32, // it was a subreaper when it started a child
};

// What the probe is doing now. If the process dies, this shows whether the probe may be the cause.
enum wm_activity { WM_SAMPLING = 1, WM_IN_AGENT = 2, WM_IN_CENSUS = 4, WM_COLLECTING = 8, WM_TRIMMING = 16, WM_ASKING_CUDA = 32 };

// What whymem needs to read the running threads' frames from outside. The offsets are those of python.h.
struct wm_frames {
    uint64_t main_thread; // its thread state, or 0 while there are no stacks
    uint64_t code_type;
    int32_t minor, state_frame, state_frame_hop, frame_previous, frame_code, frame_instruction, instruction_unit;
    int32_t code_bytecode, code_file, code_name, code_lines, code_first_line, ascii_data, compact_data;
};

struct wm_header {
    uint64_t magic;
    uint64_t image;     // an address in the first stack, which tells this program from one that it execs
    uint64_t allocator; // the address of the real malloc
    uint64_t interval;  // mean bytes between samples
    uint64_t changes;
    uint64_t events;
    uint64_t steps;
    uint64_t collected; // the weight of the samples that were freed while Python's collector ran
    uint32_t flags;
    uint32_t blocks; // these three count the entries used so far
    uint32_t nodes;
    uint32_t text;
    uint32_t epoch;
    uint32_t serial;
    uint32_t last_dlopen; // a stack
    uint32_t gpu_looks;
    uint32_t tensors; // the last entry used
    uint32_t tensor_serial;
    uint64_t tensor_changes;
    uint64_t activities;
    uint64_t peak_stack; // whose block set the last peak
    int64_t sparse_samples; // how many are live
    int64_t importing_at; // when the newest Python stack was taken, if that was in a library's import; or else 0
    struct wm_census census;
    struct wm_frames frames;
    char interpreter[32]; // Python's version
};

struct wm_table {
    struct wm_header header;
    struct wm_control control;
    struct wm_gpu gpu;
    struct wm_gpu_peak gpu_peaks[WM_GPUS];
    char cuda_failure[1024]; // the message of a WM_CUDA_FAILURE
    struct wm_tensor tensors[WM_TENSORS];
    struct wm_event events[WM_EVENTS];
    struct wm_freed freed[WM_FREED];
    struct wm_watched watched[WM_WATCHED];
    struct wm_stack_copy stack_copies[WM_STACK_COPIES];
    uint64_t stack_words[WM_STACK_COPIES][WM_STACK_WORDS];
    struct wm_block blocks[WM_BLOCKS];
    struct wm_node nodes[WM_NODES];
    char text[WM_TEXT];
    struct wm_link links[WM_LINKS];
    struct wm_label labels[WM_LABELS];
    struct wm_variable variables[WM_VARIABLES];
    char census_text[WM_CENSUS_TEXT];
};
