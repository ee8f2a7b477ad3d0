// Starts the agent, and gets the census to run. Inside malloc, Python's objects are half built, so both wait for
// a pending call. Neither depends on PYTHONPATH or sitecustomize, and so neither is lost to -I, -E or -S.
#include "census/census.h"
#include "hooks.h"

#include <signal.h>
#include <stdlib.h>

#define PEEK_BYTES 1024
// Only the main thread serves pending calls. If it has not within this time, it is probably waiting for the others.
#define PENDING_CALL_TIMEOUT (150 * MILLISECOND)
// A program that links Python may never start it, and must not stay on the slow path. Python starts within 20,000.
#define STARTING_ALLOCATIONS 50000
// A second, which is far longer than the helper needs once it has the GIL.
#define MAX_SLEEPS_BEFORE_FORK 1000

static const char agent_source[] = {
#embed "../../agent.py"
    , 0};

static enum { WAITING, QUEUED, STARTED, STOPPED } agent;
static unsigned flags, polls;
static char description[sizeof table->header.interpreter];
static uint32_t queued_request;
static uint64_t queued_at, call_asked_at;
static bool call_queued, helper_running, is_in_agent;
static long helper_tid;
static void *main_thread;
int python_minor; // the 11 of 3.11

bool python_present(void) { return Py_IsInitialized && Py_AddPendingCall; }
bool python_starting(void) { return python_present() && agent == WAITING && polls < STARTING_ALLOCATIONS; }

bool python_is_up(void) { return is_in_agent || Py_IsInitialized(); }

// No block has the address 0, so this changes nothing.
bool python_is_traced(void) {
    enum { NOT_TRACING = -2 };
    return PyTraceMalloc_Untrack && PyTraceMalloc_Untrack(0, 0) != NOT_TRACING;
}

void python_after_fork(void) {
    queued_request = 0;
    queued_at = call_asked_at = 0;
    call_queued = helper_running = false;
    helper_tid = 0;
    if (main_thread) main_thread = PyGILState_GetThisThreadState();
    cuda_after_fork();
    pymalloc_after_fork();
    object_watch_after_fork();
}

void python_describe(void) {
    memcpy(table->header.interpreter, description, sizeof description);
    table->header.flags = (table->header.flags & ~(unsigned)(WM_HAS_STACKS | WM_HAS_CENSUS)) | flags;
    table->header.frames = (struct wm_frames){
        (uintptr_t)main_thread, (uintptr_t)&PyCode_Type, python_minor, layout.state_frame, layout.state_frame_hop,
        layout.frame_previous, layout.frame_code, layout.frame_instruction, layout.instruction_unit,
        layout.code_bytecode, layout.code_file, layout.code_name, layout.code_lines, layout.code_first_line,
        layout.ascii_data, layout.compact_data};
}

py_object *none(void) {
    Py_IncRef(&_Py_NoneStruct);
    return &_Py_NoneStruct;
}

// peek(address): the bytes there, as many as can be read.
static py_object *peek(py_object *, py_object *argument) {
    uintptr_t address = PyLong_AsUnsignedLongLongMask(argument);
    // Debian's 3.13 aligns the collector's lists to only four bytes.
    size_t length = address % 4 || !readable(address) ? 0 : PEEK_BYTES;
    if (length && !readable(address + length - 8)) length = (PEEK_BYTES - (address + PEEK_BYTES) % 4096) / 8 * 8;
    return PyErr_Occurred() ? NULL : PyBytes_FromStringAndSize((char *)address, (int64_t)length);
}

// try_layout(bytes): the line at which this layout finds the caller.
static py_object *try_layout(py_object *, py_object *argument) {
    uintptr_t line = 0;
    if (PyBytes_Size(argument) == sizeof layout && enter(OPENING)) {
        memcpy(&layout, PyBytes_AsString(argument), sizeof layout);
        walks_frames = true;
        line = table->nodes[python_stack(0)].line;
        walks_frames = false;
        leave();
    }
    return PyErr_Occurred() ? NULL : PyLong_FromVoidPtr((void *)line);
}

// begin(): the layout is verified.
static py_object *begin(py_object *, py_object *) {
    if (!enter(OPENING)) return none();
    walks_frames = true;
    // The oldest thread is last in the list.
    for (void *thread = PyInterpreterState_ThreadHead(PyInterpreterState_Main()); thread; thread = PyThreadState_Next(thread))
        main_thread = thread;
    flags |= WM_HAS_STACKS | (knows_collector() && python->gc_link == sizeof(py_gc_link) ? WM_HAS_CENSUS : 0);
    python_describe();
    leave();
    watch_pymalloc();
    return none();
}

// describe(bytes): this interpreter's version.
static py_object *describe(py_object *, py_object *argument) {
    const char *text = PyBytes_AsString(argument);
    if (!text) return NULL;
    strncpy(description, text, sizeof description - 1);
    flags |= WM_HAS_PYTHON;
    if (enter(OPENING)) {
        python_describe();
        leave();
    }
    return none();
}

// mark(bytes): the phase from now on. mark(None): one more step.
static py_object *mark(py_object *, py_object *argument) {
    const char *name = argument == &_Py_NoneStruct ? NULL : PyBytes_AsString(argument);
    if (PyErr_Occurred()) return NULL;
    if (enter(OPENING)) {
        if (name) set_phase(name);
        else table->header.steps++;
        leave();
    }
    return none();
}

// use_collector(gc): collect for the remedies.
static py_object *use_collector(py_object *, py_object *module) {
    collect_with(module);
    return PyErr_Occurred() ? NULL : none();
}

// note_fork(), in a new child.
static py_object *note_fork(py_object *, py_object *) {
    mark_inherited();
    return none();
}

static void sleep_without_gil(void) {
    void *thread_state = PyEval_SaveThread();
    nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    PyEval_RestoreThread(thread_state);
}

// The kernel counts a thread for a moment after it has returned.
static bool helper_exists(void) {
    if (LOAD(helper_running)) return true;
    if (helper_tid && SYSCALL(SYS_tgkill, SYSCALL(SYS_getpid), helper_tid, 0) != 0) helper_tid = 0;
    return helper_tid;
}

// await_helper(), before os.fork(), which would warn of a helper that has outlived the job's own threads.
static py_object *await_helper(py_object *, py_object *) {
    for (int sleeps = 0; sleeps < MAX_SLEEPS_BEFORE_FORK && helper_exists(); sleeps++) sleep_without_gil();
    helper_tid = 0;
    return none();
}

// stop(), at exit: the interpreter is about to free the frames of daemon threads that may still allocate.
static py_object *stop(py_object *, py_object *) {
    finish_with_cuda();
    bool entered = enter(IF_OPEN);
    walks_frames = false;
    __atomic_store_n(&agent, STOPPED, __ATOMIC_SEQ_CST);
    if (entered) leave();
    while (__atomic_load_n(&helper_running, __ATOMIC_SEQ_CST)) sleep_without_gil();
    return none();
}

static bool define(py_object *globals, const char *name, py_object *value) {
    bool ok = value && PyDict_SetItemString(globals, name, value) == 0;
    Py_DecRef(value);
    return ok;
}

static int run_agent(void *) {
    enum { FILE_INPUT = 257, WITHOUT_DOCSTRINGS = 2 };
    static py_method methods[] = {
        {"peek", peek, TAKES_ONE, 0},
        {"try_layout", try_layout, TAKES_ONE, 0},
        {"begin", begin, TAKES_NOTHING, 0},
        {"describe", describe, TAKES_ONE, 0},
        {"mark", mark, TAKES_ONE, 0},
        {"stop", stop, TAKES_NOTHING, 0},
        {"use_collector", use_collector, TAKES_ONE, 0},
        {"note_fork", note_fork, TAKES_NOTHING, 0},
        {"await_helper", await_helper, TAKES_NOTHING, 0},
    };
    // __main__ is the last thing that the interpreter makes before it imports site.
    if (!Py_IsInitialized() && !(PyImport_GetModuleDict() && dict_entry(PyImport_GetModuleDict(), "__main__"))) {
        agent = WAITING;
        self.countdown = 0; // the next allocation asks again
        return 0;
    }
    is_in_agent = true;
    if (enter(OPENING)) leave(); // opens the table, for begin_activity
    begin_activity(WM_IN_AGENT);
    agent = STARTED;
    py_object *globals = PyDict_New();
    bool ok = globals && PyDict_SetItemString(globals, "__builtins__", PyEval_GetBuiltins()) == 0 &&
              define(globals, "COLLECTS", PyLong_FromVoidPtr((void *)(uintptr_t)(remedies.gc || remedies.relief))) &&
              define(globals, "FREEZES", PyLong_FromVoidPtr((void *)(uintptr_t)remedies.freeze)) &&
              define(globals, "GC_LINK_BYTES", PyLong_FromVoidPtr((void *)(uintptr_t)(python ? python->gc_link : 0))) &&
              define(globals, "GENERATION_BYTES", PyLong_FromVoidPtr((void *)(uintptr_t)(python ? python->generation : 0))) &&
              define(globals, "THREAD_IDENT", PyLong_FromVoidPtr((void *)pthread_self())) &&
              define(globals, "THREAD_STATE", PyLong_FromVoidPtr(PyGILState_GetThisThreadState()));
    for (size_t i = 0; ok && i < COUNT(methods); i++)
        ok = define(globals, methods[i].name, PyCFunction_NewEx(&methods[i], NULL, NULL));
    py_object *code =
        ok ? Py_CompileStringExFlags(agent_source, "<whymem>", FILE_INPUT, NULL, WITHOUT_DOCSTRINGS) : NULL;
    Py_DecRef(code ? PyEval_EvalCode(code, globals, globals) : NULL);
    Py_DecRef(code);
    // The agent's own failure is swallowed; a KeyboardInterrupt that landed in it belongs to the job.
    if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_Exception)) PyErr_Clear();
    if (globals) PyDict_Clear(globals); // leave no cycle for the job's collector
    Py_DecRef(globals);
    end_activity(WM_IN_AGENT);
    is_in_agent = false;
    return PyErr_Occurred() ? -1 : 0;
}

static uint32_t open_request(void) {
    struct wm_table *open = LOAD(table);
    uint32_t request = open ? LOAD(open->control.census_request) : 0;
    return open && request != LOAD(open->header.census.resumed) ? request : 0;
}

// A job that clears its exit handlers never calls stop().
static bool is_running(void) { return __atomic_load_n(&agent, __ATOMIC_SEQ_CST) == STARTED && Py_IsInitialized(); }

static void serve_request(void) {
    uint32_t request = open_request();
    if (request && is_running()) {
        begin_activity(WM_IN_CENSUS);
        if (!take_census(request)) queued_request = 0; // ask again
        end_activity(WM_IN_CENSUS);
    }
    if (rebinding_is_due()) rebind_libraries();
    if (is_running()) query_cuda();
    if (is_running()) request_collection();
    call_asked_at = 0;
}

// Until 3.8 any interpreter serves the call, even one that is ending and has no modules left to ask for.
static bool is_in_main_interpreter(void) {
    return python_minor > 8 || ((py_thread_state *)PyThreadState_Get())->interpreter == PyInterpreterState_Main();
}

static int serve_from_call(void *) {
    PUBLISH(call_queued, false);
    if (!is_in_main_interpreter()) return 0;
    serve_request();
    if (is_running() && knows_collector()) begin_object_watch();
    return 0;
}

static void *serve_from_thread(void *) {
    // This takes the lock on the list of threads without the GIL, and a child forked meanwhile would hang on it.
    void *thread_state = NULL;
    if (is_running() && block_fork()) {
        thread_state = PyThreadState_New(PyInterpreterState_Main());
        unblock_fork();
    }
    if (thread_state) {
        PyEval_RestoreThread(thread_state);
        serve_request();
        PyThreadState_Clear(thread_state);
        PyThreadState_DeleteCurrent();
    }
    helper_tid = SYSCALL(SYS_gettid);
    PUBLISH(helper_running, false);
    return NULL;
}

// The thread lives for one census, and takes none of the job's signals.
static void start_helper(void) {
    if (__atomic_exchange_n(&helper_running, true, __ATOMIC_SEQ_CST)) return;
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&thread, NULL, serve_from_thread, NULL) == 0) pthread_detach(thread);
    else PUBLISH(helper_running, false);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

// While 3.8 runs its exit handlers, it answers a pending call by printing an error, with or without the GIL. Its
// flag for that lies behind the collector's state, and only the main thread, which sets it, can rely on it.
static bool takes_pending_calls(void) {
    if (!knows_collector() || !python->finishing) return true;
    return SYSCALL(SYS_gettid) == SYSCALL(SYS_getpid) && !FIELD(int, layout.permanent_generation, python->finishing);
}

// From 3.9 to 3.11 the public function picks the interpreter that has the GIL. That may be a subinterpreter, which
// has other modules and can end without serving the call; and the thread state that it reads may just have been freed.
static int add_pending_call(int (*function)(void *)) {
    if (python_minor >= 9 && python_minor <= 11 && _PyEval_AddPendingCall)
        return _PyEval_AddPendingCall(PyInterpreterState_Main(), function, NULL);
    return Py_AddPendingCall(function, NULL);
}

// One call at a time: the queue is short, the job may need it, and a main thread that waits does not empty it.
static void queue_call(void) {
    if (LOAD(call_queued) || !takes_pending_calls() || __atomic_exchange_n(&call_queued, true, __ATOMIC_ACQ_REL))
        return;
    if (add_pending_call(serve_from_call) != 0) PUBLISH(call_queued, false);
}

static void ask(uint64_t first_asked_at, bool may_start_thread) {
    queue_call();
    // Only a process that has threads already gets one more: from 3.12, os.fork() warns when there are any.
    bool is_overdue = may_start_thread && now_nanoseconds() - first_asked_at > PENDING_CALL_TIMEOUT;
    if (is_overdue && SYSCALL(SYS_gettid) != SYSCALL(SYS_getpid)) start_helper();
}

static void ask_for_census(uint32_t request, bool may_start_thread) {
    if (__atomic_exchange_n(&queued_request, request, __ATOMIC_RELAXED) != request) queued_at = now_nanoseconds();
    ask(queued_at, may_start_thread);
}

// For a collection, a CUDA query, or new libraries.
static void ask_for_call(bool may_start_thread) {
    uint64_t asked_at = LOAD(call_asked_at);
    if (!asked_at) call_asked_at = asked_at = now_nanoseconds();
    ask(asked_at, may_start_thread);
}

// A fork from any other thread warns in any case.
bool python_warns_of_threads(void) {
    return python_minor >= 12 && is_running() && SYSCALL(SYS_gettid) == SYSCALL(SYS_getpid);
}

bool python_call_soon(int (*function)(void *)) {
    int saved = errno;
    bool queued = add_pending_call(function) == 0;
    errno = saved;
    return queued;
}

// A program that links Python statically may export only a part of it.
static bool has_every_function(void) {
    return PyGILState_GetThisThreadState && PyThreadState_New && PyThreadState_Clear && PyThreadState_DeleteCurrent &&
           PyEval_SaveThread && PyEval_RestoreThread && PyInterpreterState_Main && PyInterpreterState_ThreadHead &&
           PyThreadState_Next && PyCode_Addr2Line && Py_CompileStringExFlags && PyEval_EvalCode && PyEval_GetBuiltins &&
           PyCFunction_NewEx && PyDict_New && PyDict_SetItemString && PyDict_Next && PyDict_Clear && Py_IncRef &&
           Py_DecRef && PyBytes_FromStringAndSize && PyBytes_AsString && PyBytes_Size && PyLong_FromVoidPtr &&
           PyLong_AsLongLong && PyLong_AsUnsignedLongLongMask && PyErr_Occurred && PyErr_ExceptionMatches &&
           PyErr_Clear && PyMem_GetAllocator && PyMem_SetAllocator && PyObject_GetArenaAllocator &&
           PyObject_SetArenaAllocator && PyImport_GetModuleDict && PyFunction_GetCode && PyObject_CallObject &&
           PyInterpreterState_Head && PyThreadState_Get;
}

static void read_version(void) {
    const char *version = Py_GetVersion ? Py_GetVersion() : "";
    python_minor = parse_number(&version, 10) == 3 ? (int)parse_number(&version, 10) : -1;
    for (size_t i = 0; i < COUNT(py_versions); i++)
        if (py_versions[i].minor == python_minor) python = &py_versions[i];
}

// The agent must run before site does, or a debugger that starts from there would step into it.
static bool may_start_agent(void) {
    if (!python_minor && PyGILState_GetThisThreadState && PyInterpreterState_Main && PyInterpreterState_Main()) read_version();
    return Py_IsInitialized() || (python && python->runs_site_first && PyGILState_GetThisThreadState());
}

static bool is_supported(void) {
    // Some emulators report every address as readable, and the agent would then crash on its first guess.
    return python_minor >= 7 && has_every_function() && !readable(sizeof(void *));
}

int start_agent_now(void) {
    // It may have failed because the last whymem went away while it ran.
    bool has_failed = agent == STARTED && !is_in_agent && !(flags & WM_HAS_STACKS);
    if ((agent != WAITING && !has_failed) || !may_start_agent()) return 0;
    agent = QUEUED;
    return is_supported() ? run_agent(NULL) : 0;
}

void python_poll(bool may_start_thread) {
    if (!python_present() || self.busy || switched_off()) return;
    uint32_t request = agent == STARTED && (flags & WM_HAS_CENSUS) ? open_request() : 0;
    bool has_chore = agent == STARTED && (remedies.any ? collection_is_due() : rebinding_is_due());
    bool queries_cuda = agent == STARTED && (flags & WM_HAS_STACKS) && cuda_query_is_due();
    bool watches = agent == STARTED && (flags & WM_HAS_CENSUS) && object_watch_is_due();
    if (agent != WAITING && !request && !has_chore && !queries_cuda && !watches) return;
    int saved = errno;
    self.busy = true;
    if (request) {
        if (Py_IsInitialized()) ask_for_census(request, may_start_thread);
    } else if (has_chore || queries_cuda) {
        if (Py_IsInitialized()) ask_for_call(may_start_thread && (has_chore || cuda_is_used()));
    } else if (watches) {
        if (Py_IsInitialized()) queue_call();
    } else if (!may_start_agent()) {
        polls++;
    } else if (__atomic_exchange_n(&agent, QUEUED, __ATOMIC_RELAXED) == WAITING && is_supported()) {
        add_pending_call(run_agent);
    }
    self.busy = false;
    errno = saved;
}
