package harness

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

// GiB is the unit of GPUs.
const GiB = 1 << 30

// Codes of NVML's, for the fields of Driver and GPU that take one.
const (
	NotSupported    = 3
	NoPermission    = 4
	DriverNotLoaded = 9
	GPUIsLost       = 15
	VersionMismatch = 18
)

// Driver is what the double of NVML pretends to be. The zero value, with some GPUs, is a recent one that works.
type Driver struct {
	GPUs []GPU
	// Release picks the symbols and layouts: 440 has only the first versions, 470 adds _v2, MIG and MPS, 510 adds _v3,
	// and 535 has the long entries. The default is 570. Set cannot change it.
	Release int
	// PIDs says how a job's processes are listed: by their "own" PIDs, which is the default, by "host" PIDs that name
	// nothing here, or by "thread" ID and with 0 bytes, as the 560 branch does in a container.
	PIDs string
	// InitError is what nvmlInit returns.
	InitError int
	// HangsIn and CrashesIn are parts of the names of functions.
	HangsIn, CrashesIn           string
	HidesBytes, HidesUtilisation bool
}

// GPU is a device of the double. Tests and jobs name one by its place in Driver.GPUs, counting on through the
// Instances of each after the last GPU.
type GPU struct {
	// Name and Total default to those of a 16 GiB card. Reserved is the driver's own share.
	Name            string
	Total, Reserved int64
	// Error is returned for everything about the device, and the others for its memory and its processes.
	Error, MemoryError, ListError int
	// Instances are its MIG devices, by number; one with a negative Total leaves a gap.
	Instances []GPU
}

// GPUs returns a driver with so many like devices.
func GPUs(count int) Driver { return Driver{GPUs: make([]GPU, count)} }

// NVML is a double of NVIDIA's library, beside decoys of CUDA's that fail the test if anything loads them.
// Jobs that run with it can import testdata/fake_gpu.py.
type NVML struct {
	// Folder holds the libraries and their state.
	Folder string
	t      testing.TB
}

var findNVMLHeader = sync.OnceValues(func() ([]byte, error) {
	command := exec.Command(filepath.Join(Root(), "scripts/cache.py"), "nvml")
	command.Stderr = os.Stderr
	return command.Output()
})

// FakeNVML builds a double for one test.
func FakeNVML(t testing.TB, driver Driver) *NVML {
	t.Helper()
	header, err := findNVMLHeader()
	if err != nil {
		t.Fatalf("the double of NVML needs NVIDIA's header, which `scripts/cache.py nvml` did not install: %v", err)
	}
	n := &NVML{Folder: t.TempDir(), t: t}
	sources := filepath.Join(Root(), "test/harness/testdata")
	flags := []string{
		"-shared", "-fPIC", "-Wall", "-Werror", fmt.Sprintf("-DSTATE=%q", n.Folder),
		fmt.Sprintf("-DRELEASE=%d", cmp.Or(driver.Release, 570)), "-isystem", strings.TrimSpace(string(header)),
	}
	n.check(os.Rename(Compile(t, filepath.Join(sources, "nvml.c"), flags...), n.path("libnvidia-ml.so.1")))
	decoy := Compile(t, filepath.Join(sources, "cuda_decoy.c"), flags...)
	for _, name := range []string{"libcuda.so", "libcuda.so.1", "libcudart.so", "libcudart.so.11.0", "libcudart.so.12", "libcudart.so.13"} {
		n.check(os.Symlink(decoy, n.path(name)))
	}
	module, err := os.ReadFile(filepath.Join(sources, "fake_gpu.py"))
	n.check(err)
	n.write("fake_gpu.py", string(module))
	n.check(os.Mkdir(n.path("tenants"), 0o755))
	n.write("calls", "")
	n.Set(driver)
	t.Cleanup(func() {
		if told, _ := os.ReadFile(n.path("cuda")); len(told) > 0 {
			t.Errorf("CUDA must be left alone, but:\n%s", told)
		}
	})
	return n
}

// UUID is that of the device at a place.
func UUID(place int, isInstance bool) string {
	prefix := "GPU"
	if isInstance {
		prefix = "MIG"
	}
	return fmt.Sprintf("%s-%02x5c89a1-d268-c3f3-1b07-005d5ae1dc3f", prefix, 0xa0+place)
}

// Set changes the driver, also while a job runs.
func (n *NVML) Set(d Driver) {
	digit := map[bool]int{true: 1}
	lines := []string{fmt.Sprintln(d.InitError, digit[d.HidesBytes], digit[d.HidesUtilisation],
		cmp.Or(d.PIDs, "own"), cmp.Or(d.HangsIn, "-"), cmp.Or(d.CrashesIn, "-"))}
	add := func(g GPU, parent, instance int) {
		lines = append(lines, fmt.Sprintln(parent, instance, g.Error, g.MemoryError, g.ListError, cmp.Or(g.Total, 16*GiB),
			g.Reserved, UUID(len(lines)-1, parent >= 0), cmp.Or(g.Name, "Tesla T4")))
	}
	for _, gpu := range d.GPUs {
		add(gpu, -1, -1)
	}
	for parent, gpu := range d.GPUs {
		for number, instance := range gpu.Instances {
			if instance.Total >= 0 {
				add(instance, parent, number)
			}
		}
	}
	n.write("driver", strings.Join(lines, ""))
}

// Stranger lists a process that is not the job's on a device, for good. The PID need not exist.
func (n *NVML) Stranger(device, pid int, bytes int64) {
	n.write(fmt.Sprintf("tenants/%d-stranger-%d", device, pid), fmt.Sprintln(0, pid, pid, pid, bytes, 0, "compute"))
}

// Environment has the variables that lead whymem to the double, and a job to fake_gpu.
func (n *NVML) Environment() []string {
	return []string{"LD_LIBRARY_PATH=" + n.Folder, "PYTHONPATH=" + n.Folder}
}

// Command is the package's Command on a machine with this driver. Later entries of its Env win.
func (n *NVML) Command(folder string, arguments ...string) *exec.Cmd {
	command := Command(folder, arguments...)
	command.Env = slices.DeleteFunc(command.Env, func(entry string) bool { return strings.HasPrefix(entry, "CUDA_") })
	command.Env = append(command.Env, n.Environment()...)
	return command
}

// Record is the package's Record on a machine with this driver, and with more variables.
func (n *NVML) Record(variables []string, arguments ...string) (string, Result) {
	n.t.Helper()
	folder := n.t.TempDir()
	recording := filepath.Join(folder, "job.wm")
	command := n.Command(folder, append([]string{"run", "-o", recording}, arguments...)...)
	command.Env = append(command.Env, variables...)
	result := Start(n.t, command).Wait()
	if result.Code != 0 {
		n.t.Fatalf("%q failed: %+v", arguments, result)
	}
	return recording, result
}

// Call is one call that the double got.
type Call struct {
	Function string
	PID      int
}

// Calls returns every call so far.
func (n *NVML) Calls() (calls []Call) {
	text, err := os.ReadFile(n.path("calls"))
	n.check(err)
	for line := range strings.Lines(string(text)) {
		var call Call
		if _, err := fmt.Sscanf(line, "%s %d\n", &call.Function, &call.PID); err == nil && strings.HasPrefix(line, "nvml") {
			calls = append(calls, call)
		}
	}
	return calls
}

func (n *NVML) path(name string) string { return filepath.Join(n.Folder, name) }

func (n *NVML) write(name, text string) {
	n.check(os.Rename(Write(n.t, n.Folder, ".new", text), n.path(name)))
}

func (n *NVML) check(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}
