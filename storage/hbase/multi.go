package hbase

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/tsuna/gohbase/pb"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/promtsd/promtsd/internal/wire"
)

// multi builds one Multi request, for any regions of one server, and tells what
// became of each of its items. A server works through the groups of a request
// in turn, and each succeeds or fails alone.
//
// A flush has an action and a result for each of millions of rows, so these two
// messages are written and read as bytes.
type multi struct {
	groups    []group
	condition *pb.Condition
	// actions has those of every group in turn, and owners the item of each.
	actions []byte
	owners  []int
	cells   []byte

	outcomes []outcome
	// answered is by the actions of the group being read.
	answered []bool
	// groupFailed and conditionAnswered say that a group had an exception, or word of its condition.
	groupFailed, conditionAnswered bool
}

// group is a RegionAction. It begins at these positions in actions and owners.
type group struct {
	region *region
	// namesRow has each action give its row, which HBase 1 needs of an atomic group.
	atomic, namesRow bool
	// condition needs HBase 2.4.
	condition             *pb.Condition
	firstByte, firstOwner int
}

// outcome is what became of one item.
type outcome struct {
	err error
	// cells is the block that a get or an increment returned.
	cells []byte
	// applied is whether a condition held.
	applied bool
}

// Fields of HBase's Client.proto. Those of conditions came with 2.4, and are
// not in gohbase's messages.
const (
	groupAction, groupCondition            = 3, 4
	actionIndex, actionMutation, actionGet = 1, 2, 3

	replyGroup, replyProcessed = 1, 2

	groupAnswer, groupException, groupProcessed = 1, 2, 3

	answerIndex, answerResult, answerException = 1, 2, 3

	resultCell, resultCellCount = 1, 2
)

var (
	replyShape  = wire.Shape{replyGroup: wire.Bytes, replyProcessed: wire.Varint}
	groupShape  = wire.Shape{groupAnswer: wire.Bytes, groupException: wire.Bytes, groupProcessed: wire.Varint}
	answerShape = wire.Shape{answerIndex: wire.Varint, answerResult: wire.Bytes, answerException: wire.Bytes}
	resultShape = wire.Shape{resultCell: wire.Bytes, resultCellCount: wire.Varint}
)

var multis = sync.Pool{New: func() any { return new(multi) }}

// release is for a request that has been answered.
func (m *multi) release() {
	clear(m.groups)
	clear(m.outcomes)
	*m = multi{
		groups:   m.groups[:0],
		actions:  m.actions[:0],
		owners:   m.owners[:0],
		cells:    m.cells[:0],
		outcomes: m.outcomes[:0],
		answered: m.answered,
	}
	multis.Put(m)
}

// group returns the last group if it is for the region, or else a new one.
func (m *multi) group(r *region) *group {
	if last := m.lastGroupOf(r); last != nil {
		return last
	}
	return m.newGroup(r)
}

// lastGroupOf returns the last group if it is for the region, or else nil.
func (m *multi) lastGroupOf(r *region) *group {
	if last := len(m.groups) - 1; last >= 0 && m.groups[last].region == r {
		return &m.groups[last]
	}
	return nil
}

func (m *multi) newGroup(r *region) *group {
	m.groups = append(m.groups, group{region: r, firstByte: len(m.actions), firstOwner: len(m.owners)})
	return &m.groups[len(m.groups)-1]
}

// add appends an action to the last group, on behalf of an item of the request.
// The message is a mutation or a get.
func (m *multi) add(last *group, item int, kind byte, message []byte) {
	index := uint64(len(m.owners) - last.firstOwner)
	size := 2 + protowire.SizeVarint(index) + protowire.SizeBytes(len(message))
	actions := m.actions
	actions = append(actions, wire.BytesTag(groupAction))
	actions = protowire.AppendVarint(actions, uint64(size))
	actions = append(actions, wire.VarintTag(actionIndex))
	actions = protowire.AppendVarint(actions, index)
	m.actions = wire.Append(actions, kind, message)
	m.owners = append(m.owners, item)
}

// parts returns the actions of one group, and their items.
func (m *multi) parts(g int) (actions []byte, owners []int) {
	end := group{firstByte: len(m.actions), firstOwner: len(m.owners)}
	if g+1 < len(m.groups) {
		end = m.groups[g+1]
	}
	return slices.Clip(m.actions[m.groups[g].firstByte:end.firstByte]), m.owners[m.groups[g].firstOwner:end.firstOwner]
}

func (m *multi) request() *pb.MultiRequest {
	request := &pb.MultiRequest{Condition: m.condition}
	for i, g := range m.groups {
		fields, _ := m.parts(i)
		if g.condition != nil {
			fields = wire.Append(fields, groupCondition, encode(g.condition))
		}
		action := &pb.RegionAction{Region: g.region.specifier, Atomic: new(g.atomic)}
		action.ProtoReflect().SetUnknown(fields)
		request.RegionAction = append(request.RegionAction, action)
	}
	return request
}

// encode returns a message's bytes, to which the caller may add required fields.
func encode(message proto.Message) []byte {
	bytes, _ := proto.MarshalOptions{AllowPartial: true}.Marshal(message) // Nothing else can fail.
	return bytes
}

// sendMulti sends a request of n items, and sets their outcomes.
func (c *conn) sendMulti(ctx context.Context, m *multi, n int) error {
	var reply emptypb.Empty // Its unknown fields are the whole reply.
	call, err := newCall("Multi", m.request(), &reply)
	if err != nil {
		return err
	}
	call.cells = m.cells
	if err := c.send(ctx, call); err != nil {
		return err
	}
	return m.read(n, reply.ProtoReflect().GetUnknown(), call.replyCells)
}

var errShortReply = errors.New("the server's reply does not match the request")

// read sets the outcomes of n items from a MultiResponse and its cell block.
func (m *multi) read(n int, reply, cells []byte) error {
	m.outcomes = slices.Grow(m.outcomes, n)[:n]
	groups := 0
	err := replyShape.Each(reply, func(f wire.Field) (err error) {
		switch {
		case f.Number == replyProcessed && f.Value != 0:
			for i := range m.outcomes {
				m.outcomes[i].applied = true
			}
		case f.Number == replyGroup && groups == len(m.groups):
			err = errShortReply
		case f.Number == replyGroup:
			cells, err = m.readGroup(groups, f.Bytes, cells)
			groups++
		}
		return err
	})
	if err == nil && (groups < len(m.groups) || len(cells) > 0) {
		return errShortReply
	}
	return err
}

// readGroup returns the cells that follow those of the group.
func (m *multi) readGroup(g int, group, cells []byte) ([]byte, error) {
	_, owners := m.parts(g)
	failed := false
	m.answered = append(m.answered[:0], make([]bool, len(owners))...)
	err := groupShape.Each(group, func(f wire.Field) (err error) {
		switch f.Number {
		case groupAnswer:
			cells, err = m.readAnswer(owners, f.Bytes, cells)
		case groupException:
			cause := readException(f.Bytes)
			for _, item := range owners {
				m.outcomes[item].err = cause
			}
			failed = true
			m.groupFailed = true
		case groupProcessed:
			m.conditionAnswered = true
			for _, item := range owners {
				m.outcomes[item].applied = m.outcomes[item].applied || f.Value != 0
			}
		}
		return err
	})
	// HBase 1.2 answers for an atomic group only as a whole.
	whole := m.groups[g].atomic && !slices.Contains(m.answered, true)
	if err == nil && !failed && !whole && slices.Contains(m.answered, false) {
		return nil, errShortReply
	}
	return cells, err
}

// readAnswer reads a ResultOrException, and returns the cells that follow its own.
func (m *multi) readAnswer(owners []int, answer, cells []byte) (rest []byte, err error) {
	var index, count uint64
	var cause error
	err = answerShape.Each(answer, func(f wire.Field) error {
		switch f.Number {
		case answerIndex:
			index = f.Value
		case answerException:
			cause = readException(f.Bytes)
		case answerResult:
			return resultShape.Each(f.Bytes, func(f wire.Field) error {
				switch f.Number {
				case resultCell:
					return errShortReply // We asked for cell blocks.
				case resultCellCount:
					count = f.Value
				}
				return nil
			})
		}
		return nil
	})
	if err != nil || index >= uint64(len(owners)) || m.answered[index] || count > uint64(len(cells)) {
		return nil, errShortReply
	}
	m.answered[index] = true
	o := &m.outcomes[owners[index]]
	if cause != nil {
		o.err = cause
	}
	o.cells, rest, err = cutCells(cells, int(count))
	return rest, err
}

func readException(message []byte) error {
	var pair pb.NameBytesPair
	if proto.Unmarshal(message, &pair) != nil {
		return errShortReply
	}
	return newException(pair.GetName(), string(pair.Value))
}
