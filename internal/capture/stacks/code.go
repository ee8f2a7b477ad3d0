package stacks

import "whymem/internal/record"

// isSingle is true below the user's frames that are in no loop, unless a library calls those or they recurse.
func (s *Tree) isSingle(parent frame, added record.Frame, isUser bool) bool {
	if !isUser {
		return parent.IsSingle && !added.IsImport()
	}
	for above := parent; above.ID != 0; above = s.frames[above.Parent] {
		isRunpy := above.File == "<frozen runpy>" || above.Module() == "runpy.py"
		if above.IsPython() && !isRunpy && (!above.IsSingle || !above.IsUser() || above.Function == added.Function) {
			return false
		}
	}
	// A stack that does not begin in a module is a thread's, and many threads may run it.
	return (parent.hasUser || added.Function == "<module>") && s.sources.code(added.File).RunsOnce(added.Line)
}

// IsSingle reports whether a stack has yet to be seen to repeat.
func (s *Tree) IsSingle(id record.StackID) bool { return s.frames[id].IsSingle }

// Repeat notes that a stack allocates again and again.
func (s *Tree) Repeat(id record.StackID) {
	f := &s.frames[id]
	if f.IsSingle = false; f.written {
		s.out.Add(record.Line{Frame: &f.Frame})
	}
}

// Variable completes a variable from its source. Another module's globals can be read from anywhere.
func (r *Resolver) Variable(v record.Variable) record.Variable {
	v.File = r.absolute(v.File)
	if sources := r.tree.sources; (v.Module == "__main__" || v.Line > 0) && !sources.isEdited(v.File) {
		v.LastUse, v.EndsBlock = sources.code(v.File).LastUse(v.Name, v.Line)
	}
	return v
}
