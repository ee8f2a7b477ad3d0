package libraries

import (
	"path"
	"slices"
)

var servers = []string{"gunicorn", "uvicorn", "hypercorn", "daphne", "granian", "uwsgi", "waitress-serve", "runserver"}

// IsServer is true of a command that starts a web server, which does no work until it gets requests.
func IsServer(command []string) bool {
	// Far enough for "uv run python -m uvicorn"; later words are the program's own arguments.
	const leadingWords = 5
	return slices.ContainsFunc(command[:min(len(command), leadingWords)], func(word string) bool {
		return slices.Contains(servers, path.Base(word))
	})
}
