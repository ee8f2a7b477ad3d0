package rig

import (
	"bufio"
	_ "embed" // for the guest's first process
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"whymem/test/harness"
)

//go:embed guest.sh
var guestInit []byte

// GuestRAM is the guest's memory, of which its kernel keeps about 40 MiB. It has no swap.
const GuestRAM = 384 * harness.MiB

// guestPatience is how long a boot or a script may take, emulated on a busy machine.
const guestPatience = 5 * time.Minute

// Guest is a Linux machine with one CPU, busybox and glibc. Its root is on a disk, and the memory controller is
// at /sys/fs/cgroup in version 2, or /sys/fs/cgroup/memory in version 1. It runs one script at a time.
type Guest struct {
	requests io.Writer
	replies  *os.File
	lines    *bufio.Reader
	console  string
	lost     bool
}

// Boot starts a guest with a version of cgroups and these files in /work, or skips the test where there can be none.
func Boot(t testing.TB, cgroupVersion int, files ...string) *Guest {
	t.Helper()
	if runtime.GOARCH != "amd64" {
		t.Skip("the guest runs this machine's binaries, and is an amd64")
	}
	qemu, mke2fs := tool(t, "qemu-system-x86_64", "qemu-system-x86"), tool(t, "mke2fs", "e2fsprogs")
	root, folder := prepare(t, "guest"), harness.DiskDir(t)
	tree, disk := filepath.Join(folder, "tree"), filepath.Join(folder, "disk")
	run(t, "cp", "-a", root, tree)
	furnish(t, filepath.Join(tree, "work"), harness.Binary, files)
	harness.Must(t, os.WriteFile(filepath.Join(tree, "init"), guestInit, 0o755))
	run(t, mke2fs, "-q", "-t", "ext4", "-O", "^has_journal", "-d", tree, disk, "2G")

	g := &Guest{console: filepath.Join(folder, "console")}
	// Emulation is slower than KVM, but the same on every machine.
	g.start(t, exec.Command(qemu, "-accel", "tcg", "-m", strconv.Itoa(GuestRAM/harness.MiB), "-nodefaults", "-nic", "none",
		"-display", "none", "-no-reboot", "-serial", "file:"+g.console, "-serial", "stdio",
		"-drive", "if=none,id=disk,format=raw,cache=unsafe,file="+disk, "-device", "nvme,serial=1,drive=disk",
		"-kernel", filepath.Join(root, "vmlinuz"), "-append", "console=ttyS0 quiet panic=-1 mitigations=off "+
			"cryptomgr.notests root=/dev/nvme0n1 rootwait rw init=/init CGROUP_VERSION="+strconv.Itoa(cgroupVersion)))
	g.reply(t)
	return g
}

// BootArm64 starts an arm64 guest that has pages of 16 KiB, Python and cgroups v2. Its root is in memory, since its
// kernel needs modules for any disk.
func BootArm64(t testing.TB, files ...string) *Guest {
	t.Helper()
	qemu := tool(t, "qemu-system-aarch64", "qemu-system-arm")
	root, folder := prepare(t, "arm64"), harness.DiskDir(t)
	tree, archive, whymem := filepath.Join(folder, "tree"), filepath.Join(folder, "archive"), filepath.Join(folder, "whymem")
	harness.Must(t, harness.Build(whymem, "GOARCH=arm64"))
	run(t, "cp", "-a", root, tree)
	furnish(t, filepath.Join(tree, "work"), whymem, files)
	harness.Must(t, os.WriteFile(filepath.Join(tree, "init"), guestInit, 0o755))
	harness.Must(t, os.Remove(filepath.Join(tree, "vmlinuz")))
	harness.Must(t, writeInitrd(archive, tree))

	g := &Guest{console: filepath.Join(folder, "console")}
	g.start(t, exec.Command(qemu, "-accel", "tcg", "-machine", "virt", "-cpu", "neoverse-n1", "-m", "1536", "-nodefaults",
		"-nic", "none", "-display", "none", "-no-reboot", "-serial", "file:"+g.console,
		"-chardev", "stdio,id=requests", "-device", "pci-serial,chardev=requests", "-initrd", archive,
		"-kernel", filepath.Join(root, "vmlinuz"), "-append", "console=ttyAMA0 quiet panic=-1 mitigations=off "+
			"cryptomgr.notests rootfstype=ramfs CGROUP_VERSION=2 PORT=ttyS0"))
	g.reply(t)
	return g
}

func (g *Guest) start(t testing.TB, qemu *exec.Cmd) {
	t.Helper()
	replies, stdout, err := os.Pipe()
	harness.Must(t, err)
	defer stdout.Close()
	g.replies, g.lines = replies, bufio.NewReader(replies)
	g.requests, err = qemu.StdinPipe()
	harness.Must(t, err)
	qemu.Stdout, qemu.Stderr = stdout, os.Stderr
	qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	harness.Must(t, qemu.Start())
	t.Cleanup(func() { _, _, _ = qemu.Process.Kill(), qemu.Wait(), replies.Close() })
}

// Run runs a shell script as root, then kills whatever it left running. Files are kept from one call to the next.
func (g *Guest) Run(t testing.TB, script string) harness.Result {
	t.Helper()
	if g.lost {
		t.Fatal("the guest was lost in an earlier script")
	}
	_, err := fmt.Fprintln(g.requests, base64.StdEncoding.EncodeToString([]byte(script)))
	harness.Must(t, err)
	return g.reply(t)
}

// reply reads one line from guest.sh: the status, stdout and stderr, with commas between them.
func (g *Guest) reply(t testing.TB) harness.Result {
	t.Helper()
	harness.Must(t, g.replies.SetReadDeadline(time.Now().Add(guestPatience)))
	line, err := g.lines.ReadString('\n')
	fields := strings.Split(strings.TrimSpace(line), ",")
	if g.lost = err != nil || len(fields) != 3; g.lost {
		console, _ := os.ReadFile(g.console)
		t.Fatalf("the guest answered %q (%v); its console:\n%s", line, err, console)
	}
	decode := func(field string) string {
		text, err := base64.StdEncoding.DecodeString(field)
		harness.Must(t, err)
		return string(text)
	}
	code, err := strconv.Atoi(fields[0])
	harness.Must(t, err)
	return harness.Result{Code: code, Stdout: decode(fields[1]), Stderr: decode(fields[2])}
}
