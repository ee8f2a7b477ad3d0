package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"whymem/internal/scrub"
	"whymem/internal/view/text"
)

const (
	// A recording gains a frame about once a second, so a shorter interval would show nothing new.
	usualInterval    = time.Second
	shortestInterval = 100 * time.Millisecond
	// A single frame of a PID waits this long, which is just enough for a verdict.
	glance = 3 * time.Second
	// The size of a frame that goes to no terminal.
	plainWidth, plainHeight = 100, 50
)

func topCommand() *cobra.Command {
	var once bool
	var interval timeFlag
	command := &cobra.Command{
		Use:   "top [flags] [RECORDING | FOLDER | PID]",
		Short: "Show a job's memory and the verdict, live",
		Long: `Show a job's memory, its processes and the verdict so far, until it ends or you press q.

It follows a recording that is being written: by default, the newest here. Given
the PID of a job under whymem run, it follows that recording. Any other PID is
watched from outside, as by attach, and no file is written.

Without a terminal it prints one frame, or with --interval one after another.`,
		Example: `  whymem top
  whymem top 4242
  whymem top --interval 10m job.wm >> memory.log`,
		DisableFlagsInUseLine: true,
		RunE: func(command *cobra.Command, arguments []string) error {
			repeats := command.Flags().Changed("interval")
			switch {
			case len(arguments) > 1:
				return errors.New("top takes one recording or PID")
			case repeats && once:
				return errors.New("--once and --interval exclude each other")
			case repeats && interval.orZero() < shortestInterval:
				return fmt.Errorf("--interval must be %v or more", shortestInterval)
			}
			ctx, release := untilInterrupted()
			defer release()
			source, err := openFeed(append(arguments, ".")[0])
			if err != nil {
				return failed(err)
			}
			defer source.close()
			every := interval.orZero()
			if !once && isScreen(os.Stdout) {
				return failed(showLive(ctx, source, cmp.Or(every, usualInterval)))
			}
			return failed(printFrames(ctx, source, every))
		},
	}
	command.Flags().Var(&interval, "interval", "the time between frames; on a terminal, 1s by default")
	command.Flags().BoolVar(&once, "once", false, "print one frame, even on a terminal")
	return command
}

// frameSize is the terminal's, or else the one that watch passes on.
func frameSize(out *os.File) (width, height int) {
	if width, height, err := term.GetSize(int(out.Fd())); err == nil && width > 0 && height > 0 {
		return width, height
	}
	given := func(variable string, otherwise int) int {
		if size, err := strconv.ParseUint(os.Getenv(variable), 10, 12); err == nil && size > 0 {
			return int(size)
		}
		return otherwise
	}
	const watchTitle = 2
	return given("COLUMNS", plainWidth), max(given("LINES", plainHeight+watchTitle)-watchTitle, 1)
}

func printFrame(source *feed) error {
	footer := "watched from outside"
	if source.path != "" {
		footer = "whymem report " + scrub.ShellLine([]string{source.path})
	}
	width, height := frameSize(os.Stdout)
	const prompt = 1
	live := source.live(time.Now().Format(time.DateTime) + "  " + footer)
	_, err := fmt.Println(strings.Join(text.Top(live, width, max(height-prompt, 1), styleFor(os.Stdout)), "\n"))
	return err
}

// printFrames prints one frame if every is 0, and otherwise goes on until the job's end.
func printFrames(ctx context.Context, source *feed, every time.Duration) error {
	next := time.Now()
	if source.path == "" && every == 0 {
		next = next.Add(glance)
	}
	for isFirst := true; ; {
		if err := source.update(); err != nil {
			return err
		}
		if source.isOver || !time.Now().Before(next) {
			if !isFirst {
				fmt.Println()
			}
			if err := printFrame(source); err != nil || source.isOver || every == 0 {
				return err
			}
			isFirst, next = false, next.Add(every)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(min(time.Until(next), usualInterval)): // the end is not kept waiting for a long interval
		}
	}
}

// showLive takes over the terminal. The frame that shows the end is printed where it stays.
func showLive(ctx context.Context, source *feed, every time.Duration) error {
	err := source.update()
	if err == nil && !source.isOver {
		err = followOnScreen(ctx, source, every)
	}
	if err == nil && source.isOver {
		return printFrame(source)
	}
	return err
}

func followOnScreen(ctx context.Context, source *feed, every time.Duration) error {
	display := openScreen(os.Stdin, os.Stdout)
	defer display.close()
	footer := "q quits, and the job runs on.  Watched from outside"
	if source.path != "" {
		footer = "q quits, and the job runs on.  " + source.path
	}
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for !source.isOver {
		width, height := frameSize(os.Stdout)
		if err := display.draw(text.Top(source.live(footer), width, height, styleFor(os.Stdout))); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case key, isOpen := <-display.keys:
			if !isOpen || !display.press(key) {
				return nil
			}
		case received := <-display.signals:
			if !display.handle(received) {
				return nil
			}
		case <-ticker.C:
			if err := source.update(); err != nil {
				return err
			}
		}
	}
	return nil
}
