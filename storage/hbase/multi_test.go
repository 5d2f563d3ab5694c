package hbase

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tsuna/gohbase/pb"
	"google.golang.org/protobuf/proto"

	"github.com/promtsd/promtsd/storage/table"
)

// randomExchange returns a request of n items, a reply to it, and what that means.
func randomExchange(random *rand.Rand) (m *multi, reply *pb.MultiResponse, cells []byte, want []outcome) {
	m, reply = new(multi), new(pb.MultiResponse)
	exception := &pb.NameBytesPair{Name: new("RegionTooBusyException"), Value: []byte("busy")}
	cause := newException(exception.GetName(), "busy")
	for range random.IntN(4) {
		g, answers := m.newGroup(&region{specifier: specifier("r")}), new(pb.RegionActionResult)
		reply.RegionActionResult = append(reply.RegionActionResult, answers)
		first, size := len(want), random.IntN(300)
		for range size {
			m.addCells(g, len(want), fsyncWAL.put, []byte("row"), make([]table.Cell, 1+len(want)%cellsPerAction), typePut)
			want = append(want, outcome{err: cause})
		}
		if random.IntN(4) == 0 {
			answers.Exception = exception
			continue
		}
		for _, index := range random.Perm(size) {
			answer, start := &pb.ResultOrException{Index: new(uint32(index)), Exception: exception}, len(cells)
			if count := random.IntN(4); count < 3 {
				answer.Exception, answer.Result = nil, &pb.Result{AssociatedCellCount: new(int32(count))}
				for range count {
					cells = appendCell(cells, []byte{byte(index)}, &table.Cell{Family: "t"}, typePut)
				}
				want[first+index] = outcome{cells: cells[start:]}
			}
			answers.ResultOrException = append(answers.ResultOrException, answer)
		}
	}
	return m, reply, cells, want
}

func TestMultiMatchesTheGeneratedMessages(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 100 {
		m, reply, cells, want := randomExchange(random)
		var request pb.MultiRequest
		require.NoError(t, proto.Unmarshal(encode(m.request()), &request))
		item := 0
		for _, g := range request.RegionAction {
			for index, action := range g.Action {
				header := &pb.MutationProto{
					MutateType:          pb.MutationProto_PUT.Enum(),
					Durability:          pb.MutationProto_FSYNC_WAL.Enum(),
					AssociatedCellCount: new(int32(1 + item%cellsPerAction)),
				}
				require.True(t, proto.Equal(&pb.Action{Index: new(uint32(index)), Mutation: header}, action))
				item++
			}
		}
		require.Len(t, want, item)

		require.NoError(t, m.read(len(want), encode(reply), cells))
		for i, got := range m.outcomes {
			require.Equal(t, want[i].err, got.err)
			require.Equal(t, string(want[i].cells), string(got.cells))
		}
	}
}

// An item with no answer would pass for stored.
func TestAReplyThatLacksAnAnswerIsRefused(t *testing.T) {
	answer := &pb.ResultOrException{Index: new(uint32(0))}
	for _, groups := range [][]*pb.RegionActionResult{{}, {{}}, {{ResultOrException: []*pb.ResultOrException{answer}}, {}}} {
		var m multi
		m.add(m.newGroup(nil), 0, actionGet, nil)
		require.ErrorIs(t, m.read(1, encode(&pb.MultiResponse{RegionActionResult: groups}), nil), errShortReply)
	}
}

func FuzzMultiReply(f *testing.F) {
	answers := []*pb.ResultOrException{{Index: new(uint32(1)), Result: &pb.Result{AssociatedCellCount: new(int32(1))}}, {}}
	seed := &pb.MultiResponse{RegionActionResult: []*pb.RegionActionResult{{ResultOrException: answers}}}
	f.Add(encode(seed), appendCell(nil, []byte("r"), &table.Cell{}, typePut))
	f.Fuzz(func(t *testing.T, reply, cells []byte) {
		var m multi
		g := m.newGroup(nil)
		m.add(g, 0, actionGet, nil)
		m.add(g, 1, actionGet, nil)
		var generated pb.MultiResponse
		if m.read(2, reply, cells) != nil || proto.Unmarshal(reply, &generated) != nil {
			return
		}
		require.Len(t, generated.RegionActionResult, 1)
		answers := generated.RegionActionResult[0]
		if m.outcomes[0].err == nil && m.outcomes[1].err == nil {
			require.Nil(t, answers.Exception)
			require.Len(t, answers.ResultOrException, 2)
			for _, answer := range answers.ResultOrException {
				require.Nil(t, answer.Exception)
			}
		}
	})
}

// The second item would pass for stored.
func TestAReplyThatAnswersOneActionTwiceIsRefused(t *testing.T) {
	var m multi
	g := m.newGroup(nil)
	m.add(g, 0, actionMutation, nil)
	m.add(g, 1, actionMutation, nil)
	answer := &pb.ResultOrException{Index: new(uint32(0))}
	twice := []*pb.ResultOrException{answer, answer}
	reply := &pb.MultiResponse{RegionActionResult: []*pb.RegionActionResult{{ResultOrException: twice}}}
	require.ErrorIs(t, m.read(2, encode(reply), nil), errShortReply)
}

// A swap would seem to have held because an earlier one did.
func TestAReleasedMultiForgetsItsOutcomes(t *testing.T) {
	m := &multi{outcomes: []outcome{{applied: true, err: errShortReply}}}
	outcomes := m.outcomes
	m.release()
	require.Zero(t, outcomes[0])
}

func TestAGroupCarriesItsAtomicityAndCondition(t *testing.T) {
	var m multi
	g := m.newGroup(&region{specifier: specifier("r")})
	g.atomic, g.condition = true, &pb.Condition{Row: []byte("row")}
	action := m.request().RegionAction[0]
	require.True(t, action.GetAtomic())
	require.Equal(t, append([]byte{4<<3 | 2, 5}, encode(g.condition)...), []byte(action.ProtoReflect().GetUnknown()))
}
