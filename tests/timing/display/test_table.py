from paceline.timing.account import Account


def test_control_characters_and_markup_in_a_name_are_shown_as_text():
    account = Account()
    account.lanes[0].span("\x1b[31m[bold]\n").add(0.5)
    account.lanes[0].phase("other").add(2)
    last_row = " ".join(str(account).splitlines()[-1].split())
    assert last_row == r"\x1b[31m[bold]\n 500 ms 25.0% 1 500 ms 500 ms 500 ms ####"
