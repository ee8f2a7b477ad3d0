package record

import "testing"

func TestStackEndsAtALostFrameOrALoop(t *testing.T) {
	frames := Frames{1: {ID: 1}, 2: {ID: 2, Parent: 1}, 4: {ID: 4, Parent: 3}, 5: {ID: 5, Parent: 6}, 6: {ID: 6, Parent: 5}}
	for id, depth := range map[StackID]int{0: 0, 2: 2, 3: 0, 4: 1, 6: 2} {
		if stack := frames.Stack(id); len(stack) != depth || (depth > 0 && stack[depth-1].ID != id) {
			t.Errorf("stack %d is %v, want %d frames with it last", id, stack, depth)
		}
	}
}

func TestWhoseCodeAFrameIs(t *testing.T) {
	for _, c := range []struct {
		file, module string
		isUser       bool
	}{
		{"/src/train.py", "", true},
		{"/home/ana/python/my-packages/train.py", "", true},
		{"<ipython-input-3-abc>", "", true},
		{"/venv/lib/python3.11/site-packages/torch/nn.py", "torch/nn.py", false},
		{"/usr/lib/python3/dist-packages/six.py", "six.py", false},
		{"/usr/lib64/python3.8/json/decoder.py", "json/decoder.py", false},
		{"/venv/bin/torchrun", "", false},
		{"/tmp/torchinductor_ana/wk/cwkiunjesxqv7c4shwe7xt2q3yq3oo6bv6fpy4hw4khldu6ppxod.py", "", false},
		{"<frozen importlib._bootstrap>", "", false},
		{"pandas/_libs/lib.pyx", "", false},
		{"", "", false},
	} {
		if frame := (Frame{File: c.file}); frame.Module() != c.module || frame.IsUser() != c.isUser {
			t.Errorf("%s: module %q, user's %v", c.file, frame.Module(), frame.IsUser())
		}
	}
}
