package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"whymem/internal/analysis/compare"
	"whymem/internal/app/load"
	"whymem/internal/app/output"
	"whymem/internal/view/csv"
	"whymem/internal/view/pprof"
	"whymem/internal/view/svg"
)

type exportFormat struct {
	name    string
	endings []string
	write   func(io.Writer, []compare.Input) error
}

var exportFormats = []exportFormat{
	{"pprof", []string{".pprof", ".pb.gz", ".prof"}, func(out io.Writer, runs []compare.Input) error { return pprof.Write(out, runs[0].Report) }},
	{"csv", []string{".csv"}, csv.Write},
	{"svg", []string{".svg"}, svg.Write},
}

func exportCommand() *cobra.Command {
	var name, output string
	command := &cobra.Command{
		Use:   "export [--format pprof|csv|svg] [-o FILE] [RECORDING...]",
		Short: "Write a recording as a pprof profile, a CSV table or an SVG plot",
		Long: `Write a recording for other tools: by default, the newest recording here.

  pprof  the growth and the peak by stack, for flame graphs
  csv    the ledger over time, for pandas and spreadsheets
  svg    a plot of one run's ledger, or of several runs overlaid`,
		Example: `  whymem export -o memory.svg job.wm
  whymem export -o compared.svg before.wm after.wm
  whymem export --format csv job.wm > memory.csv
  whymem export -o job.pprof job.wm && go tool pprof -top job.pprof`,
		DisableFlagsInUseLine: true,
		RunE: func(_ *cobra.Command, paths []string) error {
			format, err := chooseFormat(name, output)
			isProfile := format.name == "pprof"
			switch {
			case err != nil:
				return err
			case isProfile && len(paths) > 1:
				return errors.New("a profile holds one recording; export each, and compare them with pprof's -diff_base")
			case isProfile && isTerminal(output):
				return errors.New("a profile is binary, and would garble this terminal; name a file with -o, or use a pipe")
			case len(paths) == 0:
				paths = []string{"."}
			}
			return failed(export(format, output, paths))
		},
	}
	command.Flags().StringVar(&name, "format", "", "the `FORMAT`: pprof, csv or svg; by default, as -o ends")
	command.Flags().StringVarP(&output, "output", "o", "", "write to `FILE` and not to stdout; a recording is never overwritten")
	_ = command.RegisterFlagCompletionFunc("format", cobra.FixedCompletions([]string{"pprof", "csv", "svg"}, cobra.ShellCompDirectiveNoFileComp))
	return command
}

func chooseFormat(name, output string) (exportFormat, error) {
	for _, format := range exportFormats {
		isEnding := func(ending string) bool { return strings.HasSuffix(strings.ToLower(output), ending) }
		if strings.EqualFold(name, format.name) || name == "" && slices.ContainsFunc(format.endings, isEnding) {
			return format, nil
		}
	}
	asked := strings.ToLower(cmp.Or(name, strings.TrimPrefix(filepath.Ext(output), ".")))
	switch flag := map[string]string{"json": "--json", "html": "--html", "md": "--markdown", "markdown": "--markdown"}[asked]; {
	case flag != "":
		return exportFormat{}, fmt.Errorf("export writes pprof, csv and svg; for %s, use whymem report %s", asked, flag)
	case name != "":
		return exportFormat{}, fmt.Errorf("%q is not a format; choose pprof, csv or svg", name)
	case output != "" && output != "-":
		return exportFormat{}, fmt.Errorf("the name %s does not tell the format; add --format pprof, csv or svg", output)
	default:
		return exportFormat{}, errors.New("export needs --format pprof, csv or svg, or -o with a name that ends so")
	}
}

func isTerminal(output string) bool {
	return (output == "" || output == "-" || output == "/dev/stdout") && term.IsTerminal(int(os.Stdout.Fd()))
}

func export(format exportFormat, path string, paths []string) error {
	runs, err := load.Runs(paths, say)
	if err != nil {
		return err
	}
	for _, run := range runs {
		if len(run.Report.Timeline().Times) == 0 {
			say("warning: %s has no samples: %s", run.Recording, run.Report.Headline)
		}
	}
	return output.Write(path, os.Stdout, func(out io.Writer) error { return format.write(out, runs) })
}
