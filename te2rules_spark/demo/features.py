"""The demo's `features`: how a reviewer reads each column, and what an account cannot change."""

from __future__ import annotations

from typing import Any

_SHARE, _MONEY = {"format": ".0%"}, {"format": "$,.0f"}
_FIXED, _ONLY_UP = {"fixed": True}, {"direction": "up"}

_COLUMNS: dict[str, tuple[str, dict[str, Any]]] = {
    "country": ("Country", _FIXED),
    "channel": ("Sign-up channel", _FIXED),
    "device": ("Device", {}),
    "payment_method": ("Payment method", {}),
    "email_type": ("Kind of e-mail address", {}),
    "account_age_days": ("Account age", {"format": "{:,.0f} days", **_ONLY_UP}),
    "email_verified": ("E-mail verified", _ONLY_UP),
    "phone_verified": ("Phone verified", _ONLY_UP),
    "two_factor": ("Two-factor login", {}),
    "is_seller": ("Seller", _FIXED),
    "profile_completeness": ("Profile filled in", _SHARE),
    "credit_score": ("Credit score", {}),
    "logins_7d": ("Logins in 7 days", {}),
    "failed_logins_7d": ("Failed logins in 7 days", {}),
    "devices_30d": ("Devices in 30 days", {}),
    "ip_countries_30d": ("Login countries in 30 days", {}),
    "vpn_share": ("Logins through a VPN", _SHARE),
    "night_share": ("Logins at night", _SHARE),
    "session_minutes": ("Minutes a session", {}),
    "password_resets_30d": ("Password resets in 30 days", {}),
    "days_since_address_change": ("Days since an address change", {}),
    "accounts_on_device": ("Accounts on the same device", {}),
    "orders_30d": ("Orders in 30 days", {}),
    "spend_30d": ("Spent in 30 days", _MONEY),
    "max_order": ("Largest order", _MONEY),
    "cards_added_30d": ("Cards added in 30 days", {}),
    "declines_7d": ("Declined payments in 7 days", {}),
    "small_payment_share": ("Share of small payments", _SHARE),
    "refunds_90d": ("Refunds in 90 days", {}),
    "refund_rate": ("Share of orders refunded", _SHARE),
    "chargebacks_180d": ("Chargebacks in 180 days", _FIXED),
    "promos_used_30d": ("Promotions used in 30 days", {}),
    "referrals_30d": ("Referrals in 30 days", {}),
    "gift_card_share": ("Share paid by gift card", _SHARE),
    "balance": ("Balance", _MONEY),
    "transfers_in_7d": ("Transfers received in 7 days", {}),
    "withdrawn_7d": ("Withdrawn in 7 days", _MONEY),
    "hours_to_withdraw": ("Hours until withdrawal", {}),
    "messages_7d": ("Messages in 7 days", {}),
    "reports_30d": ("Reports by others in 30 days", _FIXED),
}

FEATURE_SETTINGS = {
    name: {"label": label, "code": f"R{number:02}", **more}
    for number, (name, (label, more)) in enumerate(_COLUMNS.items(), start=1)
}
