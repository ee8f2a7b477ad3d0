package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"whymem/internal/analysis/check"
	"whymem/internal/app/publish"
	"whymem/internal/app/session"
	"whymem/internal/units"
)

// timeFlag is a length of time. A bare number is seconds, as for timeout and for Slurm's --signal.
type timeFlag struct {
	value *time.Duration // nil until it is given
}

func (f *timeFlag) Type() string { return "duration" }

func (f *timeFlag) String() string {
	if f.value == nil {
		return ""
	}
	return f.value.String()
}

func (f *timeFlag) Set(text string) error {
	typed := strings.NewReplacer(" ", "", "min", "m", "sec", "s").Replace(strings.ToLower(text))
	if seconds, err := strconv.ParseFloat(typed, 64); err == nil && !math.IsNaN(seconds) {
		typed += "s"
	}
	value, err := time.ParseDuration(typed)
	switch {
	case err != nil:
		return errors.New("write it like 30s, 10m or 1h30m")
	case value < 0:
		return errors.New("it cannot be negative")
	}
	f.value = &value
	return nil
}

func (f *timeFlag) orZero() time.Duration {
	if f.value == nil {
		return 0
	}
	return *f.value
}

// signalFlag takes TERM, SIGTERM, term or 15.
type signalFlag syscall.Signal

func (f *signalFlag) Type() string { return "signal" }

func (f *signalFlag) String() string {
	return strings.TrimPrefix(unix.SignalName(syscall.Signal(*f)), "SIG")
}

func (f *signalFlag) Set(text string) error {
	signal := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(text)), "SIG"))
	if number, err := strconv.Atoi(text); err == nil {
		signal = syscall.Signal(number)
	}
	if unix.SignalName(signal) == "" {
		return errors.New("name a signal, such as TERM, INT or USR1")
	}
	*f = signalFlag(signal)
	return nil
}

// minLimit is about what whymem and the smallest program take together.
const minLimit = 16 * units.MiB

// limitFlag is a size, or auto.
type limitFlag struct{ session.Limit }

func (f *limitFlag) Type() string { return "size" }

func (f *limitFlag) String() string {
	switch {
	case f.IsAuto:
		return "auto"
	case f.Bytes > 0:
		return strconv.FormatInt(f.Bytes, 10)
	default:
		return ""
	}
}

func (f *limitFlag) Set(text string) error {
	if strings.EqualFold(strings.TrimSpace(text), "auto") {
		f.Limit = session.Limit{IsAuto: true}
		return nil
	}
	bytes, err := units.ParseSize(text)
	if err != nil {
		return fmt.Errorf("%w, or auto", err)
	}
	if bytes < minLimit {
		return fmt.Errorf("no job fits in %s; give %s or more", units.Bytes(bytes), units.Bytes(minLimit))
	}
	f.Limit = session.Limit{Bytes: bytes}
	return nil
}

// sizeFlag is a size, which may be 0.
type sizeFlag struct {
	bytes *int64 // nil until it is given
}

func (f *sizeFlag) Type() string   { return "size" }
func (f *sizeFlag) String() string { return "" }

func (f *sizeFlag) Set(text string) error {
	bytes, err := units.ParseSize(text)
	f.bytes = &bytes
	return err
}

// toleranceFlag is a percentage or a size.
type toleranceFlag check.Tolerance

func (f *toleranceFlag) Type() string { return "share" }

func (f *toleranceFlag) String() string {
	return fmt.Sprintf("%g%%, and at least %s", 100*f.Share, units.Bytes(f.Bytes))
}

func (f *toleranceFlag) Set(text string) (err error) {
	*f = toleranceFlag{}
	number, isShare := strings.CutSuffix(strings.TrimSpace(text), "%")
	var percent float64
	if isShare {
		percent, err = strconv.ParseFloat(strings.TrimSpace(number), 64)
		f.Share = percent / 100
	} else {
		f.Bytes, err = units.ParseSize(text)
	}
	if isInRange := percent >= 0 && percent <= 1e6; err != nil || !isInRange {
		return errors.New("write it like 5%, 2.5% or 100M")
	}
	return nil
}

// addressFlag is PORT, :PORT or HOST:PORT.
type addressFlag struct{ publish.Address }

func (f *addressFlag) Type() string { return "address" }

func (f *addressFlag) String() string { return "" }

func (f *addressFlag) Set(text string) error {
	if !strings.Contains(text, ":") {
		text = ":" + text
	}
	host, digits, _ := net.SplitHostPort(text)
	port, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		return errors.New("write a port up to 65535, as in 9100, or a host and a port, as in 0.0.0.0:9100 or [::1]:9100")
	}
	f.Host, f.Port = cmp.Or(host, "127.0.0.1"), int(port)
	return nil
}

func (f *addressFlag) declare(flags *pflag.FlagSet) {
	flags.Var(f, "metrics", "serve the ledger and the findings to Prometheus at PORT on loopback, or at HOST:PORT")
}
