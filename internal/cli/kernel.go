package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"whymem/internal/app/jupyter"
	"whymem/internal/app/session"
	"whymem/internal/capture/launch"
	"whymem/internal/capture/remedy"
	"whymem/internal/scrub"
)

const (
	defaultKernelName = "whymem"
	// defaultKept is some days' restarts.
	defaultKept = 20
	noLimit     = "none"
)

func kernelCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "kernel install|remove",
		Short: "Add a Jupyter kernel that runs under whymem",
		Long: `Add a Jupyter kernel that runs under whymem. In it, %whymem shows the verdict,
and near a limit the running cell is interrupted before anything is killed.`,
		Example:               "  whymem kernel install\n  whymem kernel remove",
		DisableFlagsInUseLine: true,
		RunE:                  func(*cobra.Command, []string) error { return errors.New("kernel needs install or remove") },
	}
	command.AddCommand(kernelInstallCommand(), kernelRemoveCommand(), kernelStartCommand())
	return command
}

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

func (p *kernelPlace) removal() string {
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

func kernelInstallCommand() *cobra.Command {
	var place kernelPlace
	var options kernelOptions
	command := &cobra.Command{
		Use:   "install [flags]",
		Short: "Add the kernel, or bring it up to date",
		Example: `  whymem kernel install
  whymem kernel install --python ~/envs/vision/bin/python --name vision --limit 8G
  whymem kernel install --prefix /opt/conda`,
		Args:                  cobra.NoArgs,
		DisableFlagsInUseLine: true,
		RunE: func(*cobra.Command, []string) error {
			if _, _, err := options.check(); err != nil {
				return err
			}
			folder, err := place.folder()
			if err != nil {
				return err
			}
			return failed(installKernel(folder, place, options))
		},
	}
	place.declare(command.Flags())
	options.declare(command.Flags())
	return command
}

func installKernel(folder string, place kernelPlace, options kernelOptions) error {
	binary, err := os.Executable()
	if err != nil {
		return err
	}
	interpreter, err := jupyter.FindInterpreter(options.python, binary)
	if err != nil {
		return err
	}
	// A kernel starts in its notebook's folder.
	if options.output != "" && !strings.HasPrefix(options.output+"/", "~/") {
		if options.output, err = filepath.Abs(options.output); err != nil {
			return err
		}
	}
	options.python = interpreter.Path
	spec := interpreter.Spec
	spec.Argv, spec.DisplayName = options.argv(binary, folder), "Python "+interpreter.Version+" (whymem)"
	if place.name != defaultKernelName {
		spec.DisplayName = place.name + " (whymem)"
	}
	if err := jupyter.Install(folder, spec); err != nil {
		return fmt.Errorf("cannot install the kernel: %w", err)
	}
	say("installed the kernel %q, which runs %s, in %s", spec.DisplayName, interpreter.Path, folder)
	say("choose it in Jupyter, and run %%whymem in a cell; its recordings go to %s", cmp.Or(options.output, jupyter.DefaultShelf()))
	say("to remove it: %s", place.removal())
	return nil
}

func kernelRemoveCommand() *cobra.Command {
	var place kernelPlace
	command := &cobra.Command{
		Use:                   "remove [flags]",
		Short:                 "Remove the kernel; its recordings stay",
		Example:               "  whymem kernel remove --name vision",
		Args:                  cobra.NoArgs,
		DisableFlagsInUseLine: true,
		RunE: func(*cobra.Command, []string) error {
			folder, err := place.folder()
			if err != nil {
				return err
			}
			if err := jupyter.Remove(folder); err != nil {
				return failed(err)
			}
			say("removed %s", folder)
			return nil
		},
	}
	place.declare(command.Flags())
	return command
}

// kernelStartCommand is what the kernelspec runs: run, with a socket to the extension and a place for the recording.
func kernelStartCommand() *cobra.Command {
	var options kernelOptions
	var folder string
	command := &cobra.Command{
		Use:     "start --folder KERNELSPEC --python INTERPRETER [flags] -- ARGUMENT...",
		Short:   "Run ipykernel under whymem, for Jupyter",
		Example: "  whymem kernel start --folder ~/.local/share/jupyter/kernels/whymem --python python3 -- -f kernel.json",
		Hidden:  true,
		RunE: func(_ *cobra.Command, arguments []string) error {
			limit, remedies, err := options.check()
			if err != nil {
				return err
			}
			kernel := jupyter.Kernel{Python: options.python, SpecFolder: folder, Arguments: arguments, Recordings: options.output, Keep: options.keep}
			ran, err := kernel.Run(session.Options{
				Limit: limit.Limit, Interrupts: limit.IsSet(), MaxPause: session.DefaultMaxPause, Remedies: remedies, Say: say, Stderr: os.Stderr,
			})
			if err != nil {
				return failed(fmt.Errorf("the kernel did not start: %w", err))
			}
			launch.Mirror(ran.Status())
			return nil
		},
	}
	options.declare(command.Flags())
	command.Flags().StringVar(&folder, "folder", "", "the kernelspec's `folder`")
	_ = command.MarkFlagRequired("folder")
	_ = command.MarkFlagRequired("python")
	return command
}
