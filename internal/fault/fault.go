// Package fault keeps a panic from ending whymem, which as PID 1 of a container would end the job too.
package fault

import "fmt"

// Handle stops a panic and passes it on as an error. It must be what is deferred.
func Handle(report func(error)) {
	if cause := recover(); cause != nil {
		report(fmt.Errorf("a fault in whymem, which we would like to hear of: %v", cause))
	}
}
