package sessiondb

// effect is what an operation does to the store.
type effect int

const (
	reads effect = iota
	writes
)

// operation is one of the server's operations.
type operation struct {
	// path follows /v1/ in the URL.
	path   string
	effect effect
}

func (o operation) isWrite() bool { return o.effect == writes }

var (
	opCreate = operation{path: "create", effect: writes}
	opAppend = operation{path: "append", effect: writes}
	opDelete = operation{path: "delete", effect: writes}
	opList   = operation{path: "list", effect: reads}
	// ADK Go spells the fields of an event in camel case, so a get asks the server for that.
	opGet = operation{path: "get?case=camel", effect: reads}
)
