package webhdfs

// An Operation is a row of the table of operations, for tests to walk.
type Operation struct {
	Name, Method      string
	UsesPath, Changes bool
}

func Operations() []Operation {
	var all []Operation
	for name, op := range operations {
		all = append(all, Operation{name, op.method, op.reach != ignoresPath, op.method != "GET"})
	}
	return all
}
