package otlp

import (
	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/adapter/ingest"
)

// translateLeftover adds the points that the walk left over. So one new series, or one
// exponential histogram, does not send a whole request the slow way.
func (r *replayer) translateLeftover(protocol *ingest.Protocol) error {
	in := r.in
	body := r.walker.leftover
	if err := httpio.AccountOf(in.ctx).Charge(decodedBytes(body, false)); err != nil {
		return err
	}
	metrics, err := decode(body, false)
	if err != nil {
		return err
	}
	settings := settingsOf(in.memo.block, in.lookback)
	settings.DisableTargetInfo = true
	translated := newTranslation(in.ctx, protocol.Begin(in.sender), screen(metrics, settings, in.oldest), in.limit)
	// Its keys are borrowed.
	r.request.OnRelease(translated.request.Discard)
	translated.run()
	if !translated.isFaultless() {
		return errUnusual
	}
	if r.anyNew {
		in.memo.learn(body, translated)
	}
	return r.adopt(&translated.filling)
}

// adopt adds the entries of the points left over, unless one is refused or meets another of the request.
func (r *replayer) adopt(left *filling) error {
	for entry, point := range left.pointOf {
		key, p, blob := left.request.Entry(entry)
		isRefused := key == ""
		if isRefused || r.targetInfos[targetInfoSample{key: key, t: p.T}] {
			return errUnusual
		}
		if point > 0 {
			if r.isRepeat(key) {
				return errUnusual
			}
			point = r.leftPoints[point-1]
		}
		if err := r.add(key, p, blob, point); err != nil {
			return err
		}
	}
	return nil
}
