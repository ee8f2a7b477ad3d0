// Package wrapper knows the commands that run a job somewhere else, where whymem belongs inside and not in front.
package wrapper

import (
	"path"
	"slices"
	"strings"
)

// Wrapper is a command line that starts a container, or tasks on other nodes.
type Wrapper struct {
	// Program is "docker", "apptainer" or the like.
	Program string
	// HidesJob is set if the job is no descendant of the command, so that nothing of it can be seen.
	HidesJob bool

	syntax *syntax
	words  []string
	// verb and job are the places of "run" or "exec", and of the first word after the options and the image.
	verb, job int
}

// syntax is enough of a program's to find where the job's words begin.
type syntax struct {
	verbs    []string
	hasImage bool
	hidesJob bool
	// listed has the options that take a value, or if listsSwitches those that take none: whichever are fewer.
	listed        string
	listsSwitches bool
}

var (
	apptainer = &syntax{verbs: []string{"exec", "run"}, hasImage: true, listed: `-B -H -o -S -W --add-caps --app --apply-cgroups
		--authfile --bind --blkio-weight --blkio-weight-device --cdi-dirs --config --cpu-shares --cpus --cpuset-cpus --cpuset-mems
		--cwd --device --dns --docker-host --drop-caps --env --env-file --fusemount --home --hostname --memory --memory-reservation
		--memory-swap --mount --netns-path --network --network-args --no-mount --overlay --pem-path --pids-limit --pwd
		--runscript-timeout --scratch --security --workdir`}
	docker = &syntax{verbs: []string{"run", "exec"}, hasImage: true, hidesJob: true, listsSwitches: true, listed: `-d -D -i -P -q -t
		--debug --detach --disable-content-trust --env-host --help --http-proxy --init --interactive --no-healthcheck --no-hosts
		--oom-kill-disable --passwd --privileged --publish-all --quiet --read-only --read-only-tmpfs --remote --replace --rm --rmi
		--rootfs --sig-proxy --tls --tls-verify --tlsverify --tty --unsetenv-all --use-api-socket`}
	srun = &syntax{hidesJob: true, listsSwitches: true, listed: `-E -H -I -K -k -l -O -Q -s -u -v -X -Z --bcast --compress
		--contiguous --disable-status --exact --exclusive --hold --immediate --kill-on-bad-exit --label --multi-prog --nice
		--no-allocate --no-kill --overcommit --overlap --oversubscribe --preserve-env --propagate --pty --quiet
		--quit-on-interrupt --reboot --spread-job --test-only --unbuffered --use-min-nodes --verbose --x11`}

	programs = map[string]*syntax{
		"apptainer": apptainer, "singularity": apptainer, "docker": docker, "podman": docker, "nerdctl": docker, "srun": srun,
	}
	// prefixes run the rest of their line as it is.
	prefixes = []string{"env", "nice", "nohup", "sudo", "time"}
)

// Of returns nil for a command that runs its job right here.
func Of(command []string) *Wrapper {
	at := 0
	for at < len(command) && (slices.Contains(prefixes, path.Base(command[at])) || at > 0 && isSetting(command[at])) {
		at++
	}
	if at == len(command) || programs[path.Base(command[at])] == nil {
		return nil
	}
	w := &Wrapper{Program: path.Base(command[at]), words: command, verb: at}
	w.syntax = programs[w.Program]
	w.HidesJob = w.syntax.hidesJob
	if w.syntax.verbs != nil {
		w.verb = w.afterOptions(at + 1)
		if w.verb < len(command) && slices.Contains([]string{"container", "compose"}, command[w.verb]) {
			w.verb = w.afterOptions(w.verb + 1)
		}
		if w.verb == len(command) || !slices.Contains(w.syntax.verbs, command[w.verb]) {
			return nil
		}
	}
	w.job = w.afterOptions(w.verb + 1)
	if w.syntax.hasImage {
		w.job = min(w.job+1, len(command))
	}
	return w
}

func isSetting(word string) bool { return strings.HasPrefix(word, "-") || strings.Contains(word, "=") }

func (w *Wrapper) afterOptions(at int) int {
	for ; at < len(w.words) && strings.HasPrefix(w.words[at], "-"); at++ {
		if w.words[at] == "--" {
			return at + 1
		}
		if w.syntax.takesNextWord(w.words[at]) {
			at++
		}
	}
	return min(at, len(w.words))
}

func (s *syntax) takesNextWord(word string) bool {
	hasValue := func(option string) bool { return slices.Contains(strings.Fields(s.listed), option) != s.listsSwitches }
	if strings.HasPrefix(word, "--") {
		return !strings.Contains(word, "=") && hasValue(word)
	}
	for i := 1; i < len(word); i++ {
		if word[i] >= 'A' && hasValue("-"+word[i:i+1]) {
			return i == len(word)-1
		}
	}
	return false
}
