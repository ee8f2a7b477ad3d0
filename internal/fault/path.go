package fault

import (
	"errors"
	"io/fs"
)

// WithoutPath strips the operation and the path from an error, for a message that names them already.
func WithoutPath(err error) error {
	var detailed *fs.PathError
	if errors.As(err, &detailed) {
		return detailed.Err
	}
	return err
}
