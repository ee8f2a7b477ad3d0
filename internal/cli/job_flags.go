package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/spf13/pflag"

	"whymem/internal/app/folder"
	"whymem/internal/app/session"
	"whymem/internal/capture/remedy"
)

// jobFlags are the flags of run and check that say how to run and record a job.
type jobFlags struct {
	session.Options
	remedies         []string
	limit            limitFlag
	signal           signalFlag
	grace, timeBound timeFlag
	// metrics is a flag of run only.
	metrics addressFlag
}

func (o *jobFlags) declare(flags *pflag.FlagSet) {
	o.signal = signalFlag(syscall.SIGTERM)
	flags.SetInterspersed(false) // everything from the command's first word on is the job's
	flags.StringVarP(&o.Output, "output", "o", "", "write the recording to this new `file`, or into this folder")
	flags.BoolVar(&o.NoProbe, "no-probe", false, "load nothing into the job; gives no lines, and does not split the heap")
	flags.DurationVar(&o.MaxPause, "max-pause", session.DefaultMaxPause, "the longest that a heap census may pause the job; 0 takes none")
	flags.StringSliceVar(&o.remedies, "remedy", nil, "apply these `remedies` to every process of the job; see: whymem explain remedies")
	flags.Var(&o.limit, "limit", "relieve the job near this size, and stop it in time; auto takes the cgroup's, Slurm's or the RAM")
	flags.Var(&o.signal, "limit-signal", "what tells the job to checkpoint before the limit")
	flags.Var(&o.grace, "limit-grace", "the time that the job needs for that; by default up to 30s")
	flags.BoolVar(&o.Interrupts, "limit-interrupt", false, "near the limit send what Ctrl-C does, and let the job live unless it goes on growing")
	flags.Var(&o.timeBound, "for", "end the job and all its processes after this long")
	flags.BoolVar(&o.IsDense, "dense", false, "sample a calm job in full, and read it at any move of 1%")
	_ = flags.MarkHidden("dense") // for assert_no_growth
}

// options returns what to run a job with, if the flags agree with each other.
func (o *jobFlags) options(job []string, flags *pflag.FlagSet) (session.Options, error) {
	remedies, err := remedy.Parse(o.remedies)
	switch {
	case err != nil:
	case o.MaxPause < 0:
		err = errors.New("--max-pause cannot be negative")
	case flags.Changed("for") && o.timeBound.orZero() == 0:
		err = errors.New("--for must be more than 0")
	case (flags.Changed("limit-signal") || flags.Changed("limit-grace")) && !o.limit.IsSet():
		err = errors.New("--limit-signal and --limit-grace need --limit")
	case flags.Changed("keep") && o.Keep < 1:
		err = errors.New("--keep counts this run's recording too, so it must be 1 or more")
	case o.Keep > 0 && o.Output != "" && !folder.Exists(o.Output):
		err = fmt.Errorf("--keep needs -o to name a folder that exists, and %s is none", o.Output)
	case o.Interrupts && (!o.limit.IsSet() || flags.Changed("limit-signal") || flags.Changed("limit-grace")):
		err = errors.New("--limit-interrupt needs --limit, and takes the place of --limit-signal and --limit-grace")
	case o.NoProbe && remedies.NeedsProbe():
		err = errors.New("these remedies work from inside the job, and so not with --no-probe")
	}
	options := o.Options
	options.Remedies, options.Publish.Metrics, options.For = remedies, o.metrics.Address, o.timeBound.orZero()
	options.Limit, options.Signal, options.Grace = o.limit.Limit, syscall.Signal(o.signal), o.grace.value
	options.Words, options.Say, options.Stderr = ownWords(job), say, os.Stderr
	return options, err
}

// ownWords is whymem's command line without the job and the output flag.
func ownWords(command []string) (kept []string) {
	words := os.Args[1:max(len(os.Args)-len(command), 1)]
	for i := 0; i < len(words); i++ {
		switch word := words[i]; {
		case word == "-o" || word == "--output":
			i++
		case word == "-qo":
			kept = append(kept, "-q")
			i++
		case word != "--" && !strings.HasPrefix(word, "-o") && !strings.HasPrefix(word, "--output="):
			kept = append(kept, word)
		}
	}
	return kept
}
