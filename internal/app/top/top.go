// Package top shows a running job's memory and verdict, on a terminal or as plain frames.
package top

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/term"

	"whymem/internal/app/session"
	"whymem/internal/scrub"
	"whymem/internal/view/text"
)

const (
	// A recording gains a frame about once a second, so a shorter interval would show nothing new.
	defaultInterval = time.Second
	// A single frame of a PID waits this long, which is just enough for a verdict.
	firstFrameWait = 3 * time.Second
	// The size of a frame that goes to no terminal.
	plainWidth, plainHeight = 100, 50
)

// Options says where and how frames are shown.
type Options struct {
	In, Out *os.File
	Style   text.Style
	// FullScreen takes over the terminal. Otherwise frames are printed one after another.
	FullScreen bool
	// Interval is the time between frames. 0 means one frame, or with FullScreen one each second.
	Interval time.Duration
}

// Show follows a recording, a folder or a PID until the job ends or the user quits.
func Show(given string, options Options) error {
	ctx, release := session.UntilInterrupted()
	defer release()
	source, err := openFeed(given)
	if err != nil {
		return err
	}
	defer source.close()
	if options.FullScreen {
		return options.showLive(ctx, source, cmp.Or(options.Interval, defaultInterval))
	}
	return options.printFrames(ctx, source, options.Interval)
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

func (o Options) printFrame(source feed) error {
	footer := "watched from outside"
	if source.path() != "" {
		footer = "whymem report " + scrub.ShellLine([]string{source.path()})
	}
	width, height := frameSize(o.Out)
	const prompt = 1
	live := source.latest()
	live.Footer = time.Now().Format(time.DateTime) + "  " + footer
	_, err := fmt.Fprintln(o.Out, strings.Join(text.Top(live, width, max(height-prompt, 1), o.Style), "\n"))
	return err
}

// printFrames prints one frame if every is 0, and otherwise goes on until the job's end.
func (o Options) printFrames(ctx context.Context, source feed, every time.Duration) error {
	next := time.Now()
	if source.path() == "" && every == 0 {
		next = next.Add(firstFrameWait)
	}
	for isFirst := true; ; {
		if err := source.update(); err != nil {
			return err
		}
		if source.latest().IsOver || !time.Now().Before(next) {
			if !isFirst {
				fmt.Fprintln(o.Out)
			}
			if err := o.printFrame(source); err != nil || source.latest().IsOver || every == 0 {
				return err
			}
			isFirst, next = false, next.Add(every)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(min(time.Until(next), defaultInterval)): // the end is not kept waiting for a long interval
		}
	}
}

// showLive takes over the terminal. The frame that shows the end is printed where it stays.
func (o Options) showLive(ctx context.Context, source feed, every time.Duration) error {
	err := source.update()
	if err == nil && !source.latest().IsOver {
		err = o.followOnScreen(ctx, source, every)
	}
	if err == nil && source.latest().IsOver {
		return o.printFrame(source)
	}
	return err
}

func (o Options) followOnScreen(ctx context.Context, source feed, every time.Duration) error {
	display := openScreen(o.In, o.Out)
	defer display.close()
	footer := "q quits, and the job runs on.  Watched from outside"
	if source.path() != "" {
		footer = "q quits, and the job runs on.  " + source.path()
	}
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for !source.latest().IsOver {
		width, height := frameSize(o.Out)
		live := source.latest()
		live.Footer = footer
		if err := display.draw(text.Top(live, width, height, o.Style)); err != nil {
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
