package record

import "strings"

// CensusStatus says how far a census got.
type CensusStatus string

// The outcomes of a census.
const (
	Complete    CensusStatus = "complete"
	PythonOnly  CensusStatus = "python-only" // native memory could not be followed, so Unreached proves nothing
	OutOfTime   CensusStatus = "out-of-time"
	OutOfMemory CensusStatus = "out-of-memory"
	Crashed     CensusStatus = "crashed"
	Stuck       CensusStatus = "stuck"       // it made no progress
	NotStarted  CensusStatus = "not-started" // the system refused a process for it
	Abandoned   CensusStatus = "abandoned"   // its snapshot was ended from outside, or lacked some of the job's memory
)

// HasResults reports whether a census got to its end.
func (s CensusStatus) HasResults() bool { return s == Complete || s == PythonOnly }

// Reach says what leads to a block.
type Reach string

// The kinds of reach.
const (
	Rooted    Reach = "rooted"    // a global, a running function or the interpreter
	External  Reach = "external"  // a Python object that only native code refers to
	Garbage   Reach = "garbage"   // only objects that the collector would free
	Unreached Reach = "unreached" // no Python object
)

// Census is what held one process's live blocks at one moment.
type Census struct {
	Time    float64      `json:"t"`
	Process int          `json:"process"`
	Status  CensusStatus `json:"status"`
	Objects int64        `json:"objects"`
	Pause   float64      `json:"pause"`
	// Beside is the CPU time that it took in a snapshot, while the job went on.
	Beside float64 `json:"beside,omitempty"`
	// Culprit is the type in whose tp_traverse it crashed or got stuck.
	Culprit string `json:"culprit,omitempty"`
	// Arrow is the live part of Arrow's pools, if the process has loaded pyarrow.
	Arrow *int64 `json:"arrow,omitempty"`
	Links []Link `json:"links,omitempty"`
	Held  []Held `json:"held,omitempty"`
	// IsOfVariables is set if it searched only from the user's variables. It then has Shares in place of Held.
	IsOfVariables bool          `json:"is_of_variables,omitempty"`
	Variables     []Variable    `json:"variables,omitempty"`
	Shares        []Share       `json:"shares,omitempty"`
	DeviceShares  []DeviceShare `json:"device_shares,omitempty"`
	// IsOfEarlier is set if it looked for what is older than an injected probe. It then has Earlier in place of Held.
	IsOfEarlier bool   `json:"is_of_earlier,omitempty"`
	Earlier     []Held `json:"earlier,omitempty"`
}

// LinkKind says what a step of a path is.
type LinkKind string

// The kinds of link; an ordinary object has none.
const (
	ModuleLink      LinkKind = "module"
	FrameLink       LinkKind = "frame"
	InterpreterLink LinkKind = "interpreter"
	CStackLink      LinkKind = "c-stack"   // the locals of compiled functions
	NamespaceLink   LinkKind = "namespace" // the __dict__ of its parent
	ViewLink        LinkKind = "view"      // an array of another's memory
	InternedLink    LinkKind = "interned"  // a string that the interpreter has interned
)

// Link is a step of a path from a root. Links are numbered from 1 in their list, and a parent comes first.
type Link struct {
	Parent int      `json:"parent,omitempty"`
	Kind   LinkKind `json:"kind,omitempty"`
	// Edge is the variable or attribute of the parent that leads here.
	Edge string `json:"edge,omitempty"`
	// Type, for a frame, is the class of its self.
	Type string `json:"type,omitempty"`
	// Module is that of an instance's class, where that is written in Python.
	Module string `json:"module,omitempty"`
	// Label is the name of a module, function or class.
	Label  string `json:"label,omitempty"`
	Length int64  `json:"length,omitempty"`
	// IsFull is set for a deque that has reached its maxlen.
	IsFull bool `json:"is_full,omitempty"`
	// Count is how many objects with sampled blocks are held this way.
	Count int `json:"count,omitempty"`
	// Thread is the stack that started a frame's thread.
	Thread StackID `json:"thread,omitempty"`
	// Closer is the link that leads back to the first object of a cycle, by ClosingEdge.
	Closer      int    `json:"closer,omitempty"`
	ClosingEdge string `json:"closing_edge,omitempty"`
}

// ShortType is the name of the type without its module.
func (l Link) ShortType() string { return l.Type[strings.LastIndex(l.Type, ".")+1:] }

// Held is the memory from one source that one path leads to.
type Held struct {
	Source
	Reach Reach `json:"reach"`
	Link  int   `json:"link,omitempty"`
	Bytes int64 `json:"bytes"`
	// Blocks is about how many blocks of malloc that is, or 0 if unknown.
	Blocks int64 `json:"blocks,omitempty"`
	// Hops is the most native structures that lie between the path's last object and a block.
	Hops int `json:"hops,omitempty"`
}

// Variable is one of the user's: a global of a Module, or a local of a Function that was running at Line.
type Variable struct {
	Name     string `json:"name"`
	File     string `json:"file,omitempty"`
	Module   string `json:"module,omitempty"`
	Function string `json:"function,omitempty"`
	Line     int    `json:"line,omitempty"`
	// LastUse is the line after which no code reads it, or 0 if that is not certain.
	LastUse int `json:"last_use,omitempty"`
	// EndsBlock is set if that line ends a block, and HasFinalizer if freeing the variable would have other effects.
	EndsBlock    bool `json:"ends_block,omitempty"`
	HasFinalizer bool `json:"has_finalizer,omitempty"`
}

// Share is the memory from one stack to which the same variables lead in the same ways.
type Share struct {
	Stack StackID `json:"stack,omitempty"`
	Bytes int64   `json:"bytes"`
	Ways  []Way   `json:"ways"`
}

// DeviceShare is a Share of the tensors on cuda:Ordinal.
type DeviceShare struct {
	Share
	Ordinal int `json:"ordinal"`
}

// Way is how a variable leads to some memory. Variables are numbered from 1, and 0 stands for the locals of libraries.
type Way struct {
	Variable int `json:"variable,omitempty"`
	Link     int `json:"link"`
	Hops     int `json:"hops,omitempty"`
	// IsHeldElsewhere is set if an object on the way has a reference that does not come from the variable.
	IsHeldElsewhere bool `json:"is_held_elsewhere,omitempty"`
}
