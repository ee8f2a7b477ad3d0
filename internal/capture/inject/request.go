package inject

import (
	"bytes"
	"encoding/binary"
)

// request mirrors probe/src/core/stub.h, which documents each field.
type request struct {
	State, UsesThread, SignalFrame, Stub, Enter                         uint64
	ErrnoLocation, Dlopen, Dlsym, Dlerror, PthreadCreate, PthreadDetach uint64
	IsInitialized, AddPendingCall, TakeGil, ReleaseGil                  uint64
	EnterName                                                           [16]byte
	Probe, Socket                                                       [112]byte
	Failure                                                             [256]byte
}

// The states of a request, after the 0 of a new one.
const (
	queued = 1 + iota
	cancelled
	entered
	failed
)

const enterName = "whymem_enter"

func encode(value any) []byte {
	encoded, _ := binary.Append(nil, binary.LittleEndian, value) // fails only for a type without a fixed size
	return encoded
}

func (r *request) failure() string {
	text, _, _ := bytes.Cut(r.Failure[:], []byte{0})
	return string(text)
}

// functions are those that the stub calls, by name.
func (r *request) functions() map[string]*uint64 {
	return map[string]*uint64{
		"__errno_location": &r.ErrnoLocation, "dlopen": &r.Dlopen, "dlsym": &r.Dlsym, "dlerror": &r.Dlerror,
		"pthread_create": &r.PthreadCreate, "pthread_detach": &r.PthreadDetach,
		"Py_IsInitialized": &r.IsInitialized, "Py_AddPendingCall": &r.AddPendingCall,
		"PyGILState_Ensure": &r.TakeGil, "PyGILState_Release": &r.ReleaseGil,
	}
}
