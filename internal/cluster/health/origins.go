package health

import (
	"fmt"
)

func (e *examination) origins() {
	for _, id := range e.answered() {
		for _, trial := range e.checks[id].GetOrigins() {
			mount := trial.GetMount()
			if failure := trial.GetRootError(); failure != "" {
				e.note(Problem, "origin_unreachable", mount, fmt.Sprintf("can't reach mount %s: %s", mount, failure),
					"Check the URI in --mount, the network path to the origin, and the node's credentials.", id)
			} else if failure := trial.GetReadError(); failure != "" {
				e.note(Warning, "origin_unreadable", mount, fmt.Sprintf("reaches mount %s, but can't list it or read its first files: %s", mount, failure),
					"Let the node's identity list and read the mount. For HDFS, also check the path to the datanodes.", id)
			}
		}
	}
}
