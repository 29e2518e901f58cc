from toys import bits, quick, train


def test_two_threads_give_the_same_bits():
    one, two = (quick("Pendulum-v1", net_arch=[48, 48], threads=n) for n in (1, 2))
    for agent in (one, two):
        train(agent, 320)
    assert bits(one) == bits(two)
