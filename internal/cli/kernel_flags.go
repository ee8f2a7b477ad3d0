package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"whymem/internal/app/jupyter"
	"whymem/internal/capture/remedy"
	"whymem/internal/scrub"
)

const (
	defaultKernelName = "whymem"
	// defaultKept is enough for the restarts of some days.
	defaultKept = 20
	noLimit     = "none"
)

// kernelPlace says which kernelspec is meant.
type kernelPlace struct{ name, prefix string }

func (p *kernelPlace) declare(flags *pflag.FlagSet) {
	flags.StringVar(&p.name, "name", defaultKernelName, "the kernel's `name`")
	flags.StringVar(&p.prefix, "prefix", "", "use `FOLDER`/share/jupyter, as for every user of an environment; by default, your own")
}

func (p *kernelPlace) folder() (string, error) {
	p.name = strings.ToLower(p.name) // as Jupyter does
	if err := jupyter.CheckName(p.name); err != nil {
		return "", err
	}
	folder, err := jupyter.Folder(p.prefix, p.name)
	return folder, failed(err)
}

func (p *kernelPlace) removeCommand() string {
	words := []string{"whymem", "kernel", "remove"}
	if p.name != defaultKernelName {
		words = append(words, "--name", p.name)
	}
	if p.prefix != "" {
		words = append(words, "--prefix", p.prefix)
	}
	return scrub.ShellLine(words)
}

// kernelOptions is what install writes into the kernelspec, and start reads from it.
type kernelOptions struct {
	python, limit, output string
	keep                  int
	remedies              []string
}

func (o *kernelOptions) declare(flags *pflag.FlagSet) {
	flags.StringVar(&o.python, "python", "", "the `interpreter`, which needs ipykernel; by default the one beside whymem, or on PATH")
	flags.StringVar(&o.limit, "limit", "auto", "interrupt a cell near this `size`; auto takes the cgroup's, Slurm's or the RAM; none never does")
	flags.StringVarP(&o.output, "output", "o", "", "the `folder` for recordings; by default ~/.local/state/whymem/kernels")
	flags.IntVar(&o.keep, "keep", defaultKept, "delete all but the newest `N` kernels' recordings there; 0 keeps all")
	flags.StringSliceVar(&o.remedies, "remedy", nil, "apply these `remedies` to the kernel; see: whymem explain remedies")
}

func (o *kernelOptions) check() (limit limitFlag, remedies remedy.Set, err error) {
	if o.keep < 0 {
		return limit, remedies, errors.New("--keep cannot be negative")
	}
	if !strings.EqualFold(o.limit, noLimit) {
		if err := limit.Set(o.limit); err != nil {
			return limit, remedies, fmt.Errorf("--limit: %w, or none", err)
		}
	}
	remedies, err = remedy.Parse(o.remedies)
	return limit, remedies, err
}

func (o *kernelOptions) argv(binary, folder string) []string {
	words := []string{binary, "kernel", "start", "--folder", folder, "--python", o.python, "--limit", o.limit, "--keep", strconv.Itoa(o.keep)}
	if o.output != "" {
		words = append(words, "--output", o.output)
	}
	if len(o.remedies) > 0 {
		words = append(words, "--remedy", strings.Join(o.remedies, ","))
	}
	return append(words, "--", "-f", "{connection_file}")
}
