"""Which differences between two rules' instructions matter."""

from ansible_collections.nftfarm.lb.plugins.module_utils.nft.bytecode import meaning

TCP = "  [ meta load l4proto => reg 1 ]\n  [ cmp eq reg 1 0x00000006 ]\n"
IPV4 = "  [ meta load nfproto => reg 1 ]\n  [ cmp eq reg 1 0x00000002 ]\n"
ADDRESS = "  [ payload load 4b @ network header + 16 => reg 1 ]\n  [ cmp eq reg 1 0x0100000a ]\n"
COUNTER = "  [ counter pkts 0 bytes 0 ]\n"


def test_a_guard_may_move_among_matches():
    assert meaning(TCP + IPV4 + ADDRESS + COUNTER) == meaning(IPV4 + ADDRESS + TCP + COUNTER)


def test_a_guard_may_not_cross_an_effect():
    assert meaning(TCP + COUNTER + ADDRESS) != meaning(COUNTER + TCP + ADDRESS)


def test_a_guard_may_not_go_missing():
    assert meaning(IPV4 + TCP + COUNTER) != meaning(TCP + COUNTER)


def test_counts_do_not_matter():
    assert meaning(COUNTER) == meaning("  [ counter pkts 3 bytes 87 ]\n")


def test_the_index_of_a_device_does_not_matter_but_the_next_hop_does():
    forward = "  [ immediate reg 1 {} ]\n  [ immediate reg 2 {} ]\n  [ fwd sreg_dev 1 sreg_addr 2 nfproto 2 ]\n".format
    assert meaning(forward("0x3", "0xa")) == meaning(forward("0x4", "0xa")) != meaning(forward("0x4", "0xb"))
