package install

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

var library = bytes.Repeat([]byte("code"), 100)

func installLibraryIn(folder string) (string, error) {
	return installIn(folder, "test.so", library, 0o644)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func safeFolder(t *testing.T) string {
	t.Helper()
	folder := t.TempDir()
	must(t, os.Chmod(folder, 0o755))
	must(t, os.Chmod(filepath.Dir(folder), 0o755))
	if err := checkUsable(folder); err != nil {
		t.Skipf("this machine's temporary folder is no place for our code: %v", err)
	}
	return folder
}

func wantSoundCopy(t *testing.T, path string, err error) os.FileInfo {
	t.Helper()
	must(t, err)
	found, err := os.ReadFile(path)
	must(t, err)
	info, err := os.Lstat(path)
	must(t, err)
	if !bytes.Equal(found, library) || info.Mode() != 0o644 {
		t.Fatalf("%s has %d bytes and mode %v", path, len(found), info.Mode())
	}
	return info
}

func TestInstallFindsAPlace(t *testing.T) {
	unsafe := safeFolder(t)
	must(t, os.Chmod(unsafe, 0o777))
	t.Setenv("XDG_CACHE_HOME", unsafe)
	path, err := Library("whymem-test-", library)
	t.Cleanup(func() { _ = os.Remove(path) })
	wantSoundCopy(t, path, err)
	if strings.HasPrefix(path, unsafe) {
		t.Errorf("installed in %s", path)
	}
}

func TestInstallKeepsASoundCopy(t *testing.T) {
	folder := safeFolder(t)
	path, err := installLibraryIn(folder)
	first := wantSoundCopy(t, path, err)
	path, err = installLibraryIn(folder)
	if entries, _ := os.ReadDir(folder); !os.SameFile(first, wantSoundCopy(t, path, err)) || len(entries) != 1 {
		t.Errorf("the copy was written again, or left %v", entries)
	}
}

func TestInstallReplacesATamperedCopy(t *testing.T) {
	folder := safeFolder(t)
	path, err := installLibraryIn(folder)
	must(t, err)
	elsewhere := filepath.Join(t.TempDir(), "copy")
	for name, tamper := range map[string]func() error{
		"changed":   func() error { return os.WriteFile(path, append([]byte("x"), library[1:]...), 0o644) },
		"cut short": func() error { return os.Truncate(path, 100) },
		"writable":  func() error { return os.Chmod(path, 0o666) },
		"a pipe":    func() error { must(t, os.Remove(path)); return syscall.Mkfifo(path, 0o644) },
		"a link":    func() error { must(t, os.Rename(path, elsewhere)); return os.Symlink(elsewhere, path) },
	} {
		t.Run(name, func(t *testing.T) {
			must(t, tamper())
			again, err := installLibraryIn(folder)
			wantSoundCopy(t, again, err)
		})
	}
}

func TestInstallIsReadableWhateverTheUmask(t *testing.T) {
	folder := filepath.Join(safeFolder(t), "whymem")
	defer syscall.Umask(syscall.Umask(0o077))
	path, err := installLibraryIn(folder)
	wantSoundCopy(t, path, err)
	if info, err := os.Stat(folder); err != nil || info.Mode().Perm() != 0o755 {
		t.Errorf("the folder is %v (%v), want mode 0755", info, err)
	}
}

func wantRefused(t *testing.T, folder, says string) {
	t.Helper()
	_, err := installLibraryIn(folder)
	if entries, _ := os.ReadDir(folder); err == nil || !strings.Contains(err.Error(), says) || len(entries) > 0 {
		t.Errorf("%s: got %v and %v, want %q and nothing written", folder, err, entries, says)
	}
}

func TestInstallRefusesUnsafeFolders(t *testing.T) {
	for _, mode := range []os.FileMode{0o777, 0o775} {
		open, link := safeFolder(t), filepath.Join(safeFolder(t), "link")
		must(t, os.Chmod(open, mode))
		must(t, os.Symlink(open, link))
		for _, folder := range []string{open, link, filepath.Join(open, "below")} {
			wantRefused(t, folder, "other users can write to "+open)
		}
	}
	sticky := safeFolder(t)
	must(t, os.Chmod(sticky, 0o777|os.ModeSticky))
	wantRefused(t, sticky, "other users can write to "+sticky)
	for _, name := range []string{"my cache", "a:b", "$ORIGIN"} {
		wantRefused(t, filepath.Join(safeFolder(t), name), "cannot be named in LD_PRELOAD")
	}
}

func TestInstallRefusesAnotherUsersFolder(t *testing.T) {
	const nobody = 65534
	theirs, link := safeFolder(t), filepath.Join(safeFolder(t), "link")
	if os.Geteuid() != 0 || os.Chown(theirs, nobody, nobody) != nil {
		t.Skip("only the real root can give a folder to another user")
	}
	must(t, os.Symlink(safeFolder(t), link))
	must(t, os.Lchown(link, nobody, nobody))
	wantRefused(t, theirs, "another user")
	wantRefused(t, link, "another user")
	wantRefused(t, filepath.Join(theirs, "below"), "other users can write")
}

func TestInstallMakesAProgramRunnableAgain(t *testing.T) {
	folder := safeFolder(t)
	path, err := installIn(folder, "program", library, 0o755)
	must(t, err)
	must(t, os.Chmod(path, 0o644))
	_, err = installIn(folder, "program", library, 0o755)
	must(t, err)
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o755 {
		t.Errorf("the program is %v (%v), want mode 0755", info, err)
	}
}
