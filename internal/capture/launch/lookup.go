package launch

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// defaultPath is searched when PATH is unset.
	defaultPath = "/usr/local/bin:/usr/bin:/bin"
	// headerSize is how much of a file the kernel reads to find its #! line.
	headerSize = 256
)

// Check looks the command up as Start would, and starts nothing. Its errors are of
// type *StartError.
func Check(command []string) error {
	_, err := resolve(command, searchPath(nil))
	return err
}

// searchPath prefers the job's PATH to ours, as "PATH=… command" does in a shell.
func searchPath(env []string) string {
	for _, entry := range env {
		if path, ok := strings.CutPrefix(entry, "PATH="); ok {
			return path
		}
	}
	if path, ok := os.LookupEnv("PATH"); ok {
		return path
	}
	return defaultPath
}

// resolve returns the file to execute.
func resolve(command []string, searchPath string) (path string, err error) {
	if len(command) == 0 {
		return "", &StartError{ExitCode: ExitFailed, Message: "no command to run; put one after --, as in: whymem run -- python train.py"}
	}
	name := command[0]
	if strings.Contains(name, "/") {
		path, err = name, checkExecutable(name)
	} else {
		path, err = search(name, searchPath)
	}
	if err != nil {
		return "", err
	}
	return path, checkInterpreter(name, path)
}

// search differs from exec.LookPath in acting as a shell does: it accepts "." in PATH,
// and blames a file that is there but not executable.
func search(name, searchPath string) (string, error) {
	var firstRefusal error
	for dir := range strings.SplitSeq(searchPath, ":") {
		if dir == "" {
			dir = "."
		}
		path := dir + "/" + name
		if !isFile(path) {
			continue
		}
		err := checkExecutable(path)
		if err == nil {
			return path, nil
		}
		if firstRefusal == nil {
			firstRefusal = err
		}
	}
	if firstRefusal != nil {
		return "", firstRefusal
	}
	return "", cannotStart(name, ExitNotFound, "command not found; %s", notFoundAdvice(name, "check its spelling and PATH (aliases and shell functions are not commands)"))
}

func notFoundAdvice(name, otherwise string) string {
	switch {
	case isFile(name):
		return "it is in this folder, so write " + shellWord("./"+name)
	case strings.Contains(name, " "):
		return "pass each argument as a word of its own, or use sh -c"
	case strings.Contains(name, "="):
		return "set variables before whymem, or use env"
	default:
		return otherwise
	}
}

func checkExecutable(path string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return cannotStart(path, ExitNotFound, "no such file; %s", notFoundAdvice(path, "check the path"))
	case err != nil:
		return cannotStart(path, ExitNotExecutable, "%v; check the folders on its path", errors.Unwrap(err))
	case info.IsDir():
		return cannotStart(path, ExitNotExecutable, "it is a directory; name a program in it")
	case !info.Mode().IsRegular():
		return cannotStart(path, ExitNotExecutable, "it is not a regular file; name a program")
	case unix.Access(path, unix.X_OK) == nil:
		return nil
	case info.Mode()&0o111 == 0:
		return cannotStart(path, ExitNotExecutable, "it is not executable; put its interpreter first, or run chmod +x on it")
	default:
		return cannotStart(path, ExitNotExecutable, "permission denied; check its mode, and whether its file system is mounted noexec")
	}
}

// checkInterpreter names what is missing, where exec would say that the script itself is.
func checkInterpreter(name, path string) error {
	line, isScript := strings.CutPrefix(readHeader(path), "#!")
	line, _, isWhole := strings.Cut(line, "\n")
	words := strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' })
	if !isScript || !isWhole || len(words) == 0 {
		return nil
	}
	interpreter := words[0]
	switch _, err := os.Stat(interpreter); {
	case err == nil:
		return nil
	case strings.HasSuffix(interpreter, "\r"):
		return cannotStart(name, ExitNotFound, "its #! line has a Windows line ending; convert the file with dos2unix")
	case errors.Is(err, fs.ErrNotExist):
		return cannotStart(name, ExitNotFound, "its interpreter %s does not exist; correct its #! line, or put an interpreter first", interpreter)
	default:
		return nil // exec will say
	}
}

// needsShell reports a script with no #! line, which execvp gives to sh. Like a shell,
// we refuse a file whose first line shows that it is binary.
func needsShell(path string, execError error) bool {
	if !errors.Is(execError, syscall.ENOEXEC) {
		return false
	}
	firstLine, _, _ := strings.Cut(readHeader(path), "\n")
	return !strings.Contains(firstLine, "\x00")
}

// readHeader returns "" for an unreadable file, which may still be executable.
func readHeader(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	header, _ := io.ReadAll(io.LimitReader(file, headerSize))
	return string(header)
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}
