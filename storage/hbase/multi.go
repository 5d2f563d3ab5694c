package hbase

import (
	"errors"

	"github.com/tsuna/gohbase/pb"
	"google.golang.org/protobuf/encoding/protowire"
)

// multi builds one Multi request, for any regions of one server, and tells what
// became of each of its items. A server works through the groups of a request
// in turn, and each succeeds or fails alone.
type multi struct {
	request pb.MultiRequest
	cells   []byte
	// owners holds the item of every action, group after group.
	owners []int
	// spare is memory for actions, allocated many at a time.
	spare []action
}

type action struct {
	pb.Action
	index uint32
}

// outcome is what became of one item.
type outcome struct {
	err error
	// cells is the block that a get or an increment returned.
	cells []byte
	// applied is whether a condition held.
	applied bool
}

// group returns the last group if it is for the region, or else a new one.
func (m *multi) group(r *region) *pb.RegionAction {
	if groups := m.request.RegionAction; len(groups) > 0 && groups[len(groups)-1].Region == r.specifier {
		return groups[len(groups)-1]
	}
	return m.newGroup(r)
}

func (m *multi) newGroup(r *region) *pb.RegionAction {
	group := &pb.RegionAction{Region: r.specifier}
	m.request.RegionAction = append(m.request.RegionAction, group)
	return group
}

// add appends an action to the last group, on behalf of an item of the request.
func (m *multi) add(group *pb.RegionAction, item int) *pb.Action {
	if len(m.spare) == 0 {
		m.spare = make([]action, min(max(len(m.owners), 8), 256))
	}
	a := &m.spare[0]
	m.spare = m.spare[1:]
	a.index = uint32(len(group.Action))
	a.Index = &a.index
	group.Action = append(group.Action, &a.Action)
	m.owners = append(m.owners, item)
	return &a.Action
}

var errShortReply = errors.New("the server's reply does not match the request")

// outcomes reads the reply to a request of n items.
func (m *multi) outcomes(n int, reply *pb.MultiResponse, cells []byte) ([]outcome, error) {
	if len(reply.RegionActionResult) != len(m.request.RegionAction) {
		return nil, errShortReply
	}
	outcomes := make([]outcome, n)
	remaining := m.owners
	for g, group := range reply.RegionActionResult {
		owners := remaining[:len(m.request.RegionAction[g].Action)]
		remaining = remaining[len(owners):]
		if group.Exception != nil {
			err := newException(group.Exception.GetName(), string(group.Exception.Value))
			for _, item := range owners {
				outcomes[item].err = err
			}
		} else if len(group.ResultOrException) != len(owners) {
			return nil, errShortReply
		}
		applied, _ := processed(group)
		for _, result := range group.ResultOrException {
			if int(result.GetIndex()) >= len(owners) {
				return nil, errShortReply
			}
			o := &outcomes[owners[result.GetIndex()]]
			o.applied = applied || reply.GetProcessed()
			if result.Exception != nil {
				o.err = newException(result.Exception.GetName(), string(result.Exception.Value))
			}
			var err error
			if o.cells, cells, err = cutCells(cells, int(result.GetResult().GetAssociatedCellCount())); err != nil {
				return nil, err
			}
			if len(result.GetResult().GetCell()) > 0 {
				return nil, errShortReply // We asked for cell blocks.
			}
		}
	}
	if len(cells) > 0 {
		return nil, errShortReply
	}
	return outcomes, nil
}

// HBase 2.4 added these fields, which gohbase's messages lack.
const (
	regionActionCondition       protowire.Number = 4
	regionActionResultProcessed protowire.Number = 3
)

// processed returns whether a group's condition held, and whether it says.
func processed(group *pb.RegionActionResult) (held, told bool) {
	for fields := group.ProtoReflect().GetUnknown(); len(fields) > 0; {
		number, kind, size := protowire.ConsumeField(fields)
		if size < 0 {
			break
		}
		if number == regionActionResultProcessed && kind == protowire.VarintType {
			return fields[size-1] != 0, true
		}
		fields = fields[size:]
	}
	return false, false
}
