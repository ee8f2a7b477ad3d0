package probeipc

// This file mirrors probe/src/core/table.h, which documents each field. A test compares the two.

const (
	magic          = 0x33656c6261746d77
	maxBlocks      = 131072
	maxNodes       = 65536
	maxText        = 1 << 20
	maxFreed       = 8192
	maxEvents      = 1024
	maxCode        = 1024
	maxLinks       = 16384
	maxLabels      = 65536
	maxPathLen     = 232
	maxCensusText  = 1 << 18
	maxGPUs        = 64
	maxTensors     = 16384
	maxFailure     = 1024
	maxStackCopies = 16
	maxWatched     = 32
	maxVariables   = 256
	maxRises       = 12
	maxStackWords  = 4096
)

// Kind says what a block is.
type Kind uint16

// The kinds of block.
const (
	Unused Kind = iota
	Malloc
	Small
	Mapped
	Arena
	File
	Thread
	Library
)

// Block is a sampled allocation, a mapping, a thread or a library.
type Block struct {
	Address, Size, Weight      uint64
	Stack, Thread, TID, Serial uint32
	Kind                       Kind
	ObjectSize                 uint16
	_                          uint32
}

// Node is one frame of a stack, and the name of the stack that ends in it.
type Node struct {
	Address                      uint64
	Parent, File, Function, Line uint32
	_                            uint32
	Epoch                        uint32
	Live, AtPeak                 int64
}

// Freed is where a sampled block was.
type Freed struct {
	Address, Size, Weight uint64
	Stack, Lifetime       uint32
}

// StackCopy is the top of the native stack that allocated a block.
type StackCopy struct {
	Slot, Serial, Round, Words uint32
	PC, SP, FP                 uint64
}

// Rise is a call of a C function, after which an object had more references than before.
type Rise struct{ Call, Name, Before, After uint32 }

// Watched is an object whose reference count is watched. Rises passes the length of Rise if some are missing.
type Watched struct {
	Slot, Serial, FirstCount, HighestCount, Rises, _ uint32
	Rise                                             [maxRises]Rise
}

// The kinds of event.
const (
	Forked = 1 + iota
	Spawned
	TmpfsFile
	Context
	CUDAFailure
	Refused
)

// Event is a child that was started, a tmpfs file or a CUDA context that was created, or a failure of CUDA or of malloc.
type Event struct {
	Kind, Stack uint32
	ID, Amount  uint64
	RawPath     [maxPathLen]byte
}

// CodeRange is executable memory of the process.
type CodeRange struct{ Start, End, IsRuntime uint64 }

// Link is one step of a holder's path.
type Link struct {
	Length, TypeAddress, TypeSize          uint64
	Parent, Edge, Type, Label, Kind, Count uint32
	Thread, Closer, ClosingEdge, Module    uint32
	IsFull, _                              uint32
}

// Label is what the census found of one block.
type Label struct {
	Slot, Serial, Link uint32
	Reach, Hops        uint16
	Bytes              uint64
	Variable, Buffer   uint64
	Stack, Device      uint32
}

// Variable is one of the user's, which some labels name by its place, from 1.
type Variable struct{ Name, File, Module, Function, Line, HasFinalizer uint32 }

// Scope says where a census starts.
type Scope uint64

// The scopes. AllLocals adds those of libraries to the user's variables. Earlier is the blocks that are older than the probe.
const (
	WholeHeap Scope = iota
	UserVariables
	AllLocals
	Earlier
)

// CensusStatus says how a census ended.
type CensusStatus uint32

// The ways in which a census ends.
const (
	Complete CensusStatus = iota
	PythonOnly
	OutOfTime
	OutOfMemory
	Crashed
	Stuck
	NotStarted
)

// Census describes the last census.
type Census struct {
	Request, Resumed, Served, InPause, IsSnapshot, PID                                       uint32
	Status                                                                                   CensusStatus
	Links, Labels                                                                            uint32
	Variables, Text, _                                                                       uint32
	Objects, BeganNanoseconds, PauseNanoseconds, WorkNanoseconds, ScratchBytes, FaultAddress uint64
	ArrowBytes                                                                               int64
	RawCulprit                                                                               [64]byte
}

// The activities of the probe, a bit for each.
const (
	Sampling = 1 << iota
	InAgent
	InCensus
	Collecting
	Trimming
	AskingCUDA
)

// The flags of a header.
const (
	HasPython = 1 << iota
	HasStacks
	HasCensus
	StacksFull
	BlocksFull
	AdoptsOrphans
)

// Frames says where an interpreter keeps its running frames.
type Frames struct {
	MainThread, CodeType                                                                          uint64
	Minor, StateFrame, StateFrameHop, FramePrevious, FrameCode, FrameInstruction, InstructionUnit int32
	CodeBytecode, CodeFile, CodeName, CodeLines, CodeFirstLine, ASCIIData, CompactData            int32
}

// Header is the table's first part.
type Header struct {
	Magic, Image, Allocator, Interval, Changes, Events, Steps uint64
	Collected                                                 uint64
	Flags, Blocks, Nodes, Text, Epoch, Serial, LastDlopen     uint32
	GPULooks                                                  uint32
	Tensors, TensorSerial                                     uint32
	TensorChanges                                             uint64
	Activities, PeakStack                                     uint64
	SparseSamples, ImportingAt                                int64
	Census                                                    Census
	Frames                                                    Frames
	Interpreter                                               [32]byte
}

// GPUDevice is what torch's allocator counts on one device.
type GPUDevice struct{ Allocated, Reserved, PeakAllocated, Fragments, Allocations, Failures, LowestAllocated int64 }

// The bits of a tensor's state. An unused entry has none.
const (
	Live = 1 << iota
	FreedSincePeak
	MadeInBackward
	FreedInBackward
)

// Tensor is a sampled block of torch's CUDA allocator.
type Tensor struct {
	Address, Size, Weight uint64
	Stack, Serial         uint32
	_                     uint16
	Ordinal, State        uint8
	_                     uint32
}

// GPUPeak is when a device's tensors took the most, or when it last ran out.
type GPUPeak struct {
	Allocated, Reserved, Refused int64
	Serial, Stack                uint32
}

// GPU is the last look at CUDA.
type GPU struct {
	Counted        uint64
	Pinned         int64
	Devices        [maxGPUs]GPUDevice
	VisibleDevices [2048]byte
	DeviceOrder    [32]byte
}

type control struct {
	peakRequest, censusRequest    uint32
	gpuRequest, maxSparseSamples  uint32
	maxPause, maxWork, maxScratch uint64
	allowsSnapshot, censusScope   uint64
	pinBudget                     uint64
	copyRound, watchesObjects     uint64
	watchedType, watchedSize      uint64
	codeRanges                    uint64
	code                          [maxCode]CodeRange
}

// layout is never allocated; it gives the offsets.
type layout struct {
	header      Header
	control     control
	gpu         GPU
	gpuPeaks    [maxGPUs]GPUPeak
	cudaFailure [maxFailure]byte
	tensors     [maxTensors]Tensor
	events      [maxEvents]Event
	freed       [maxFreed]Freed
	watched     [maxWatched]Watched
	stackCopies [maxStackCopies]StackCopy
	stackWords  [maxStackCopies][maxStackWords]uint64
	blocks      [maxBlocks]Block
	nodes       [maxNodes]Node
	text        [maxText]byte
	links       [maxLinks]Link
	labels      [maxLabels]Label
	variables   [maxVariables]Variable
	censusText  [maxCensusText]byte
}
