package record

// FewestWatched is how many objects must tell the same story, since one may be in use by native code just then.
const FewestWatched = 3

// Watch is the history of some objects of one type, which a census then found to have leaked.
type Watch struct {
	Type    string          `json:"type"`
	Objects []WatchedObject `json:"objects"`
}

// WatchedObject was allocated at Stack. Its reference count was read at each call and return on its thread.
type WatchedObject struct {
	Stack        StackID `json:"stack"`
	FirstCount   int     `json:"first_count"`
	HighestCount int     `json:"highest_count"`
	Rises        []Rise  `json:"rises,omitempty"`
}

// Rise is a call of a C function after which an object had more references. Before is 0 if it was made in the call.
type Rise struct {
	// Call ends in the function's own code.
	Call     StackID `json:"call"`
	Function string  `json:"function"`
	Before   int     `json:"before"`
	After    int     `json:"after"`
}
